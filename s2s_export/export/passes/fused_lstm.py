"""ONNX's LSTM as ONNX Runtime's int8 one, with its scales pinned.

That operator scales each operand by its lowest and highest value over the whole batch. So its inputs and its
state get further units that always hold both bounds, and that no weight reads.
"""

import numpy as np
import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, constant_input, input_of, replace
from s2s_export.export.passes.int8 import Ranges, quantize_weight
from s2s_export.export.passes.scan import size_of

SMALLEST_SIZE = 128
"""The smallest size at which it has been timed. A smaller layer stays fp32."""

_OPERATOR = "com.microsoft.DynamicQuantizeLSTM"
_PINS = np.array([-1, 1, -1, 1], np.float32)  # four, to keep the products' widths a multiple of 16
_SATURATING = 50
_PIN_BIASES = _SATURATING * np.array([-1, 1, 1, 0], np.float32)  # input shut, output and forget open


def fusable_layers(graph: ir.Graph) -> list[ir.Node]:
    return [node for node in graph if node.op_type == "LSTM" and size_of(node) >= SMALLEST_SIZE]


def quantize_lstms(graph: ir.Graph, ranges: Ranges) -> None:
    for node, bounds in [(node, ranges[str(input_of(node, 0).name)]) for node in fusable_layers(graph)]:
        graph.opset_imports[_OPERATOR.rpartition(".")[0]] = 1
        _quantize(Editor(graph), node, *np.array(bounds, np.float32))


def _quantize(editor: Editor, node: ir.Node, lowest: np.float32, highest: np.float32) -> None:
    op, lengths = editor.op, node.inputs[4]
    weights, recurrences, biases = (constant_input(node, index) for index in (1, 2, 3))
    directions, _, size = recurrences.shape

    inputs = op("Clip", node.inputs[0], lowest, highest)
    for bound in (lowest, highest):
        inputs = op("Pad", inputs, [0, 0, 0, 0, 0, 1], bound)
    state_shape = op("Concat", [directions], op("Shape", lengths), [1], axis=0)
    hidden = op("Expand", np.pad(_PINS, (size, 0)), state_shape)  # [directions, batch, size and pins]
    cell = op("Mul", hidden, np.float32(_SATURATING))
    biases = _with_pins(biases.reshape(directions, 8, size))
    biases[:, :4, size:] = _PIN_BIASES[:, None]

    input_levels, input_scales = _levels(weights, unread=2)
    state_levels, state_scales = _levels(recurrences, unread=len(_PINS))
    zeros = np.zeros(input_scales.shape, np.int8)
    results = editor.ops(
        len(node.outputs),
        _OPERATOR,
        *(inputs, input_levels, state_levels, biases.reshape(directions, -1), lengths, hidden, cell, None),
        *(input_scales, zeros, state_scales, zeros),
        hidden_size=size + len(_PINS),
        direction="bidirectional" if directions == 2 else "forward",
    )
    for old, new in zip(node.outputs, results, strict=True):
        replace(old, op("Slice", new, [0], [size], [-1]))


def _levels(weights: np.ndarray, unread: int) -> tuple[np.ndarray, np.ndarray]:
    """weights [directions, gates, inputs] give levels [directions, inputs, gates] and scales, with pins."""
    directions, _, inputs = weights.shape
    by_gate = _with_pins(weights.transpose(0, 2, 1).reshape(directions, inputs, 4, -1))
    padded = np.pad(by_gate.reshape(directions, inputs, -1), [(0, 0), (0, unread), (0, 0)])
    levels, scales = zip(*map(quantize_weight, padded), strict=True)
    return np.stack(levels), np.stack(scales)


def _with_pins(units: np.ndarray) -> np.ndarray:
    return np.pad(units, [(0, 0)] * (units.ndim - 1) + [(0, len(_PINS))])
