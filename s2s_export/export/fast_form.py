"""The int8 graphs and their shortlist: built, measured against exact, and kept only if they cost little."""

import logging
from pathlib import Path

import numpy as np

from s2s_export.bundle.manifest import (
    INT8_GRAPHS,
    INT8_WEIGHTS,
    ONNX_GRAPHS,
    SHORTLIST,
    FastForm,
    ShortlistSize,
)
from s2s_export.export.calibration import calibrate
from s2s_export.export.onnx_files import write_graphs
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import fold_constants, tidy
from s2s_export.export.passes.int8 import quantize
from s2s_export.export.passes.scan import spell_out_recurrence
from s2s_export.export.passes.shortlist import restrict_output
from s2s_export.export.passes.tables import look_up_products
from s2s_export.export.shortlists import build_shortlist, fit_rest
from s2s_export.model.run import LEXICON, Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.devices import usable_cores
from s2s_export.runtime.evaluation import compare
from s2s_export.runtime.onnx_backend import OnnxBackend
from s2s_export.runtime.ort import open_session
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.shortlist import Shortlist
from s2s_export.text.metrics import Comparison

log = logging.getLogger(__name__)

SHORTLIST_SIZES = [ShortlistSize(common=128, per_token=40), ShortlistSize(common=256, per_token=80)]
_LOWEST_TELLING_BLEU = 1  # targets of under four words score 0, however wrong or right
_VOCABULARY_OVER_COMMON = 8  # a smaller vocabulary is as quick to score whole


def write_fast_form(folder: Path, exact: Graphs, run: Run, model: Seq2Seq) -> FastForm | None:
    """Tries the fastest form first. `folder` already holds the exact graphs."""
    references = run.validation()
    if not references:
        log.warning("The run has no validation pairs to measure int8 on, so the bundle runs exact.")
        return None

    def measure(names: tuple[str, str], shortlist: Shortlist | None = None) -> Comparison:
        encoder, step = (open_session(folder / name) for name in names)
        backend = OnnxBackend(encoder, step, len(run.target) - len(run.spec.banned_ids), shortlist)
        return compare(Pipeline(run.spec, run.source, run.target, backend, usable_cores()), references)

    baseline, metric = measure(ONNX_GRAPHS), run.spec.metric
    if metric == "bleu" and baseline.figure(metric) < _LOWEST_TELLING_BLEU:
        metric = "sequence_error"
    quantized = _quantized(exact, run, list(references))
    lexicon = run.path(LEXICON)
    sizes = [
        size
        for size in SHORTLIST_SIZES
        if lexicon and size.common * _VOCABULARY_OVER_COMMON <= len(run.target)
    ]
    for size in [*sizes, None]:
        graphs, shortlist = quantized.clone(), None
        if lexicon and size:
            shortlist = build_shortlist(lexicon, size, run.spec.banned_ids)
            restrict_output(graphs.encoder.graph, graphs.step.graph, *fit_rest(run, model, shortlist))
        for graph in graphs:
            tidy(graph)
        write_graphs(folder, graphs, INT8_GRAPHS, INT8_WEIGHTS, {})
        fast = measure(INT8_GRAPHS, shortlist)
        identical = float(np.mean(np.equal(fast.outputs, baseline.outputs)))
        form = FastForm(
            size, len(references), metric, baseline.figure(metric), fast.figure(metric), identical
        )
        if form.is_cheap:
            if shortlist is not None:
                shortlist.save(folder / SHORTLIST)
            return form
    for name in (*INT8_GRAPHS, INT8_WEIGHTS):
        (folder / name).unlink()
    return form


def _quantized(exact: Graphs, run: Run, lines: list[str]) -> Graphs:
    graphs = exact.clone()
    for model in graphs:
        fold_constants(model)
        spell_out_recurrence(model.graph)
        tidy(model)
        look_up_products(model.graph)
        tidy(model)
        fold_constants(model)
    for model, ranges in zip(graphs, calibrate(graphs, run, lines), strict=True):
        quantize(model, ranges)
        tidy(model)
    return graphs
