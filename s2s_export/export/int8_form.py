"""The int8 graphs and their shortlist: built, measured against exact, and kept only if they cost little."""

from pathlib import Path

from msgspec.structs import replace

from s2s_export.bundle.manifest import (
    INT8_GRAPHS,
    INT8_GREEDY_STEP,
    INT8_WEIGHTS,
    SEARCH_GRAPHS,
    SHORTLIST,
    FastForm,
)
from s2s_export.export.int8_graphs import folded, quantized
from s2s_export.export.low_rank import lower_ranks
from s2s_export.export.onnx_files import write_graphs
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import tidy
from s2s_export.export.passes.one_row import drop_parents
from s2s_export.export.passes.shortlist import restrict_output
from s2s_export.export.quality_check import QualityCheck
from s2s_export.export.search_loop import search_graph
from s2s_export.export.shortlists import build_shortlist, fit_rest, useful_sizes
from s2s_export.model.run import LEXICON, Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.backend import token_counts
from s2s_export.runtime.shortlist import Shortlist


def write_int8_form(folder: Path, traced: Graphs, run: Run, model: Seq2Seq, check: QualityCheck) -> FastForm:
    """Takes the smallest shortlist that costs little, and then lower ranks if the two together do."""
    floats, lexicon = folded(traced, run), run.path(LEXICON)
    full_rank = quantized(floats.reordering_late(), run)
    for size in [*(useful_sizes(lexicon) if lexicon else []), None]:
        shortlist = build_shortlist(lexicon, size, run.spec.banned_ids) if lexicon and size else None
        graphs = _write_trial(folder, full_rank, shortlist, run, model)
        if (form := check.measure(INT8_GRAPHS, shortlist, size)).is_cheap:
            break
    else:
        for name in (*INT8_GRAPHS, INT8_WEIGHTS):
            (folder / name).unlink()
        return form

    if thin := lower_ranks(floats, run, model):
        # Thin products are not moved to the parents: reordering their results costs what that saves.
        thin = _write_trial(folder, quantized(thin, run), shortlist, run, model)
        if (thin_form := check.measure(INT8_GRAPHS, shortlist, size)).is_cheap:
            graphs, form = thin, replace(thin_form, low_rank=True)
    if shortlist is not None:
        shortlist.save(folder / SHORTLIST)
    allowed = token_counts(run).allowed if shortlist is None else len(shortlist.common)
    searches = {
        name: search_graph(graphs.step, beam_size, allowed, run.spec.copies_unknown)
        for beam_size, name in SEARCH_GRAPHS.items()
    }
    greedy = graphs.step.clone()
    drop_parents(greedy.graph)
    tidy(greedy)
    write_graphs(folder, graphs.named(INT8_GRAPHS) | searches | {INT8_GREEDY_STEP: greedy}, INT8_WEIGHTS, {})
    return form


def _write_trial(folder: Path, int8: Graphs, shortlist: Shortlist | None, run: Run, model: Seq2Seq) -> Graphs:
    graphs = int8.clone()
    if shortlist is not None:
        rest = fit_rest(run, model, shortlist)
        restrict_output(graphs.encoder.graph, graphs.step.graph, shortlist.common, *rest)
    for graph in graphs:
        tidy(graph)
    write_graphs(folder, graphs.named(INT8_GRAPHS), INT8_WEIGHTS, {})
    return graphs
