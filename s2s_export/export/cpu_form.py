"""The exact graphs, rearranged for batches on a CPU. The plain ones have to suit CUDA too."""

import onnx_ir as ir
from onnx_ir.passes import common

from s2s_export.bundle.manifest import CPU_GRAPHS
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import input_of, producer_of, tidy
from s2s_export.export.passes.scan import recurrent_layers, spell_out
from s2s_export.export.passes.tables import look_up_products
from s2s_export.export.passes.top_k import multiply_output_bias, rank_by_blocks

SMALLEST_SAVING = 1 << 16
"""Multiply-adds for each token and direction, from which a table repays its Scan."""


def cpu_graphs(exact: Graphs) -> dict[str, ir.Model]:
    """By file name, those that differ from the plain ones."""
    graphs = exact.clone()
    changed = _look_up_first_gates(graphs.encoder), _rank_faster(graphs.step)
    return {name: model for name, model, differs in zip(CPU_GRAPHS, graphs, changed, strict=True) if differs}


def _look_up_first_gates(encoder: ir.Model) -> bool:
    common.ShapeInferencePass()(encoder)
    layer = recurrent_layers(encoder.graph)[0]
    weight = input_of(layer, 1).shape  # [directions, gates, embedding]
    assert weight is not None
    if weight.numpy()[1] * weight.numpy()[2] < SMALLEST_SAVING:
        return False
    spell_out(encoder.graph, layer)
    tidy(encoder)
    common.ShapeInferencePass()(encoder)
    look_up_products(encoder.graph)
    tidy(encoder)
    # A table that would be too large has not been made.
    scan = next(node for node in encoder.graph if node.op_type == "Scan")
    return any(producer_of(value).op_type == "Gather" for value in scan.inputs if value)


def _rank_faster(step: ir.Model) -> bool:
    if changed := rank_by_blocks(step.graph):
        multiply_output_bias(step.graph)
        tidy(step)
    return changed
