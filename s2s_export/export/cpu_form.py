"""The exact graphs, rearranged for batches on a CPU. The plain ones have to suit CUDA too."""

from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes import common

from s2s_export.bundle.manifest import CPU_GRAPHS, GREEDY_STEP
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import input_of, tidy
from s2s_export.export.passes.joins import join_summed_products
from s2s_export.export.passes.one_row import drop_beam_axis, drop_parents, multiply_by_gate
from s2s_export.export.passes.output_bias import multiply_output_bias
from s2s_export.export.passes.parents import state_parts
from s2s_export.export.passes.scan import recurrent_layers, spell_out
from s2s_export.export.passes.tables import look_up_products
from s2s_export.export.passes.top_k import rank_by_blocks
from s2s_export.model.config import ModelConfig

SMALLEST_SAVING = 1 << 16
"""Multiply-adds for each token and direction, from which a table repays its Scan."""
JOINED_SIZES = range(256, 512)
"""Of an LSTM decoder. A smaller one has not been timed, and a larger one's copies would take much memory."""
_MOST_TABLE_ELEMENTS = 1 << 23
_GREEDY_BLOCK = 64  # only one token is ranked within it, so it can be larger


def cpu_graphs(projected: Graphs, config: ModelConfig, source_vocabulary: int) -> dict[str, ir.Model]:
    """By file name, those that differ from the plain ones."""
    graphs, joins = projected.clone(), config.cell == "lstm" and config.decoder_size in JOINED_SIZES
    if joins:  # only those that a beam's rows will still share
        parts = state_parts(graphs.step.graph)
        _join(graphs.step, lambda products: all(product.inputs[0] in parts for product in products))
    graphs = graphs.reordering_late().with_distribution()
    changed = _look_up_first_gates(graphs.encoder, source_vocabulary), _rank_faster(graphs.step)
    found = {name: model for name, model, differs in zip(CPU_GRAPHS, graphs, changed, strict=True) if differs}
    return found | ({GREEDY_STEP: _greedy(projected.with_distribution().step)} if joins else {})


def _look_up_first_gates(encoder: ir.Model, vocabulary: int) -> bool:
    common.ShapeInferencePass()(encoder)
    layer = recurrent_layers(encoder.graph)[0]
    shape = input_of(layer, 1).shape
    assert shape is not None
    directions, gates, embedding = shape.numpy()
    if gates * embedding < SMALLEST_SAVING or vocabulary * directions * gates > _MOST_TABLE_ELEMENTS:
        return False
    spell_out(encoder.graph, layer)
    _extend_tables(encoder)
    return True


def _rank_faster(step: ir.Model) -> bool:
    if changed := rank_by_blocks(step.graph):
        multiply_output_bias(step.graph)
        tidy(step)
    return changed


def _greedy(step: ir.Model) -> ir.Model:
    _join(step, lambda _: True)
    drop_parents(step.graph)
    multiply_by_gate(step.graph)
    tidy(step)
    common.ShapeInferencePass()(step)
    drop_beam_axis(step.graph)
    rank_by_blocks(step.graph, _GREEDY_BLOCK)
    tidy(step)
    return step


def _join(step: ir.Model, suits: Callable[[list[ir.Node]], bool]) -> None:
    if join_summed_products(step.graph, suits):
        _extend_tables(step)


def _extend_tables(model: ir.Model) -> None:
    tidy(model)
    common.ShapeInferencePass()(model)
    look_up_products(model.graph)
    tidy(model)
