"""The exact graphs, rearranged for batches on a CPU. The plain ones have to suit CUDA too."""

import onnx_ir as ir
from onnx_ir.passes import common

from s2s_export.bundle.manifest import CPU_GRAPHS
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import input_of, tidy
from s2s_export.export.passes.output_bias import multiply_output_bias
from s2s_export.export.passes.scan import recurrent_layers, spell_out
from s2s_export.export.passes.tables import look_up_products
from s2s_export.export.passes.top_k import rank_by_blocks

SMALLEST_SAVING = 1 << 16
"""Multiply-adds for each token and direction, from which a table repays its Scan."""
_MOST_TABLE_ELEMENTS = 1 << 23


def cpu_graphs(exact: Graphs, source_vocabulary: int) -> dict[str, ir.Model]:
    """By file name, those that differ from the plain ones."""
    graphs = exact.clone()
    changed = _look_up_first_gates(graphs.encoder, source_vocabulary), _rank_faster(graphs.step)
    return {name: model for name, model, differs in zip(CPU_GRAPHS, graphs, changed, strict=True) if differs}


def _look_up_first_gates(encoder: ir.Model, vocabulary: int) -> bool:
    common.ShapeInferencePass()(encoder)
    layer = recurrent_layers(encoder.graph)[0]
    shape = input_of(layer, 1).shape
    assert shape is not None
    directions, gates, embedding = shape.numpy()
    if gates * embedding < SMALLEST_SAVING or vocabulary * directions * gates > _MOST_TABLE_ELEMENTS:
        return False
    spell_out(encoder.graph, layer)
    tidy(encoder)
    common.ShapeInferencePass()(encoder)
    look_up_products(encoder.graph)
    tidy(encoder)
    return True


def _rank_faster(step: ir.Model) -> bool:
    if changed := rank_by_blocks(step.graph):
        multiply_output_bias(step.graph)
        tidy(step)
    return changed
