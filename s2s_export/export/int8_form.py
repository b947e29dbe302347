"""The int8 graphs and their shortlist: built, measured against exact, and kept only if they cost little."""

from pathlib import Path

from s2s_export.bundle.manifest import (
    INT8_GRAPHS,
    INT8_WEIGHTS,
    SEARCH_GRAPHS,
    SHORTLIST,
    FastForm,
)
from s2s_export.export.calibration import calibrate
from s2s_export.export.gate import Gate
from s2s_export.export.onnx_files import write_graphs
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import fold_constants, tidy
from s2s_export.export.passes.fused_lstm import quantize_lstms
from s2s_export.export.passes.int8 import join_summed_products, quantize
from s2s_export.export.passes.keys import store_keys_by_position
from s2s_export.export.passes.scan import spell_out_large_layers
from s2s_export.export.passes.shortlist import restrict_output
from s2s_export.export.passes.tables import look_up_products
from s2s_export.export.search_loop import search_graph
from s2s_export.export.shortlists import build_shortlist, fit_rest, useful_sizes
from s2s_export.model.run import LEXICON, Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.backend import token_counts


def write_int8_form(folder: Path, exact: Graphs, run: Run, model: Seq2Seq, gate: Gate) -> FastForm:
    """Tries the fastest form first."""
    quantized = _quantized(exact, run, list(run.validation()))
    lexicon = run.path(LEXICON)
    for size in [*(useful_sizes(lexicon) if lexicon else []), None]:
        graphs, shortlist = quantized.clone(), None
        if lexicon and size:
            shortlist = build_shortlist(lexicon, size, run.spec.banned_ids)
            rest = fit_rest(run, model, shortlist)
            restrict_output(graphs.encoder.graph, graphs.step.graph, shortlist.common, *rest)
        for graph in graphs:
            tidy(graph)
        write_graphs(folder, graphs.named(INT8_GRAPHS), INT8_WEIGHTS, {})
        form = gate.measure(INT8_GRAPHS, shortlist, size)
        if form.is_cheap:
            if shortlist is not None:
                shortlist.save(folder / SHORTLIST)
            allowed = token_counts(run).allowed if shortlist is None else len(shortlist.common)
            _add_searches(folder, graphs, run, allowed)
            return form
    for name in (*INT8_GRAPHS, INT8_WEIGHTS):
        (folder / name).unlink()
    return form


def _add_searches(folder: Path, graphs: Graphs, run: Run, allowed: int) -> None:
    searches = {
        name: search_graph(graphs.step, size, allowed, run.spec.copies_unknown)
        for size, name in SEARCH_GRAPHS.items()
    }
    write_graphs(folder, graphs.named(INT8_GRAPHS) | searches, INT8_WEIGHTS, {})


def _quantized(exact: Graphs, run: Run, lines: list[str]) -> Graphs:
    graphs = exact.projected(head_offset=None)  # a shortlist cuts the output layer down instead
    store_keys_by_position(graphs.encoder.graph, graphs.step.graph)
    for model in graphs:
        spell_out_large_layers(model.graph)
        tidy(model)
        fold_constants(model)
        look_up_products(model.graph)
        tidy(model)
        fold_constants(model)
    for model, ranges in zip(graphs, calibrate(graphs, run, lines), strict=True):
        quantize_lstms(model.graph, ranges)
        join_summed_products(model.graph, ranges)
        quantize(model, ranges)
        tidy(model)
    return graphs
