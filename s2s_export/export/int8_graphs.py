"""From the traced graphs to int8 ones."""

import onnx_ir as ir

from s2s_export.export.calibration import calibrate
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import constant_input, fold_constants, tidy
from s2s_export.export.passes.fused_lstm import quantize_lstms
from s2s_export.export.passes.int8 import quantize, share_a_scale
from s2s_export.export.passes.joins import join_summed_products
from s2s_export.export.passes.keys import store_keys_by_position
from s2s_export.export.passes.parents import state_parts
from s2s_export.export.passes.scan import spell_out_large_layers
from s2s_export.export.passes.tables import look_up_products
from s2s_export.model.run import Run

_WIDEST_MIXED_JOIN = 512
"""Joined with a new value, a part of the state is multiplied for each row, and not for each parent."""


def folded(traced: Graphs, run: Run) -> Graphs:
    """Still in floats, with a plain matrix for each product that is left."""
    graphs = traced.projected(head_offset=None)  # a shortlist cuts the output layer down instead
    store_keys_by_position(graphs.encoder.graph, graphs.step.graph)
    spell_out_large_layers(graphs.encoder.graph)
    _fold(graphs)
    (_, ranges), parts = calibrate(graphs, run), state_parts(graphs.step.graph)

    def suits(products: list[ir.Node]) -> bool:
        mixed = len({product.inputs[0] in parts for product in products}) > 1
        width = sum(len(constant_input(product, 1)) for product in products)
        return share_a_scale(products, ranges) and not (mixed and width > _WIDEST_MIXED_JOIN)

    if join_summed_products(graphs.step.graph, suits):
        _fold(graphs)
    return graphs


def quantized(floats: Graphs, run: Run) -> Graphs:
    graphs = floats.clone()
    _fold(graphs)
    for model, ranges in zip(graphs, calibrate(graphs, run), strict=True):
        quantize_lstms(model.graph, ranges)
        quantize(model, ranges)
    return graphs


def _fold(graphs: Graphs) -> None:
    for model in graphs:
        tidy(model)
        fold_constants(model)
        look_up_products(model.graph)
        tidy(model)
        fold_constants(model)
