"""Finds the output head of a step graph. No other module knows how its nodes are connected."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from s2s_export.export.passes.editing import constant_input, input_of, is_constant, nodes_of, producer_of


class Head(NamedTuple):
    """top_k(log_softmax(output_layer + bias) + bans)"""

    output_layer: ir.Node
    """This is a MatMul, unless another pass has split or quantized it."""
    bias: ir.Value | None
    log_softmax: ir.Node
    bans: np.ndarray  # [vocabulary]: 0 or MASKED
    top_k: ir.Node


def find_head(step: ir.Model) -> Head:
    [top_k] = nodes_of(step.graph, "TopK")
    banning = producer_of(input_of(top_k, 0))
    log_softmax = producer_of(input_of(banning, 0))
    layer, bias = producer_of(input_of(log_softmax, 0)), None
    if layer.op_type == "Add" and is_constant(layer.inputs[1]):
        layer, bias = producer_of(input_of(layer, 0)), layer.inputs[1]
    return Head(layer, bias, log_softmax, constant_input(banning, 1), top_k)
