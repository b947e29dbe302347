"""Replaces ONNX's LSTM with ONNX Runtime's int8 LSTM, at fixed scales.

That operator scales each operand by its lowest and highest value over the whole batch. To fix those scales,
its inputs and its state get extra units ("pins") that always hold both bounds, and that no weight reads.
"""

import numpy as np
import onnx_ir as ir

from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import Editor, constant_input, nodes_of, replace
from s2s_export.export.passes.scan import size_of
from s2s_export.export.quantization.calibration import RANGE
from s2s_export.export.quantization.int8 import quantize_weight

_OPERATOR = "com.microsoft.DynamicQuantizeLSTM"
_PINS = np.array([-1, 1, -1, 1], np.float32)  # four, to keep each matrix's width a multiple of 16
_SATURATING = 50
_PIN_BIASES = _SATURATING * np.array([-1, 1, 1, 0], np.float32)  # input shut, output and forget open


def int8_lstm_layers(graphs: Graphs, job: Job) -> list[ir.Node]:
    return [
        it for it in nodes_of(graphs.encoder.graph, "LSTM") if size_of(it) >= job.config.min_int8_lstm_size
    ]


def quantize_lstms(graphs: Graphs, job: Job) -> bool:
    graphs.encoder.opset_imports["com.microsoft"] = 1
    for node in (layers := int8_lstm_layers(graphs, job)):
        _quantize(Editor(graphs.encoder.graph), node, *np.array(node.meta[RANGE], np.float32))
    return bool(layers)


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
    """Turns weights [directions, gates, inputs] into int8 [directions, inputs, gates] and their scales."""
    directions, _, inputs = weights.shape
    by_gate = _with_pins(weights.transpose(0, 2, 1).reshape(directions, inputs, 4, -1))
    padded = np.pad(by_gate.reshape(directions, inputs, -1), [(0, 0), (0, unread), (0, 0)])
    levels, scales = zip(*map(quantize_weight, padded), strict=True)
    return np.stack(levels), np.stack(scales)


def _with_pins(units: np.ndarray) -> np.ndarray:
    return np.pad(units, [(0, 0)] * (units.ndim - 1) + [(0, len(_PINS))])
