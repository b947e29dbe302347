"""ONNX's LSTM and GRU, spelled out as a Scan, so that other passes can reach their products.

ONNX Runtime has no int8 GRU, and none of its fused layers can take its input gates from a table.
"""

import numpy as np
import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, input_of, made_by, producer_of, replace

SMALLEST_SIZE = 256
"""For one line, a smaller layer is faster fused: a Scan pays for each node at each position."""


def recurrent_layers(graph: ir.Graph) -> list[ir.Node]:
    return [node for node in graph if node.op_type in ("LSTM", "GRU")]


def size_of(layer: ir.Node) -> int:
    return int(layer.attributes["hidden_size"].value)


def spell_out_large_layers(graph: ir.Graph) -> None:
    for layer in recurrent_layers(graph):
        if size_of(layer) >= SMALLEST_SIZE:
            spell_out(graph, layer)


def spell_out(graph: ir.Graph, layer: ir.Node) -> None:
    """Its weights are cut up by nodes, which fold away."""
    editor, size, is_lstm = Editor(graph), size_of(layer), layer.op_type == "LSTM"
    op, inputs = editor.op, input_of(layer, 0)
    width = (4 if is_lstm else 3) * size
    lengths = op("Unsqueeze", op("Cast", layer.inputs[4], to=ir.DataType.INT64), [1])  # [batch, 1]
    zeros = op("ConstantOfShape", op("Concat", op("Shape", lengths, end=1), [size], axis=0))
    starts = [zeros, zeros] if is_lstm else [zeros]
    positions = op("Range", np.int64(0), op("Squeeze", op("Shape", _ids_of(inputs), end=1)), np.int64(1))
    real = op("Cast", op("Less", op("Reshape", positions, [-1, 1, 1]), lengths), to=ir.DataType.FLOAT)
    lines = op("Range", np.int64(0), op("Squeeze", op("Shape", lengths, end=1)), np.int64(1))
    last = op("Concat", op("Sub", lengths, [1]), op("Unsqueeze", lines, [1]), axis=1)

    directions = []
    for backward in range(1 + (layer.attributes.get_string("direction") == "bidirectional")):
        weight, recurrence, bias = (op("Gather", layer.inputs[i], np.int64(backward)) for i in (1, 2, 3))
        input_bias, state_bias = (op("Slice", bias, [first], [first + width]) for first in (0, width))
        input_bias = op("Add", input_bias, state_bias) if is_lstm else input_bias
        gates = op("Add", op("MatMul", inputs, op("Transpose", weight)), input_bias)
        body = _body(graph, layer, op("Transpose", recurrence), state_bias, bool(backward))
        scanned, trail_count = ([gates, real], 1) if backward else ([gates], len(starts))
        results = editor.ops(
            len(body.outputs),
            "Scan",
            *starts,
            *scanned,
            body=body,
            num_scan_inputs=len(scanned),
            scan_input_directions=[backward] * len(scanned),
            scan_output_directions=[backward] * trail_count,
        )
        ends, trails = results[: len(starts)], results[len(starts) :]
        finals = ends if backward else [op("GatherND", trail, last) for trail in trails]
        directions.append([op("Unsqueeze", trails[0], [1]), *(op("Unsqueeze", part, [0]) for part in finals)])
    for index, old in enumerate(layer.outputs):
        replace(old, op("Concat", *(found[index] for found in directions), axis=int(index == 0)))


def _ids_of(inputs: ir.Value) -> ir.Value:
    """As many positions, without a lookup that a table may replace."""
    return input_of(producer_of(inputs), 1) if made_by(inputs, "Gather") else inputs


def _body(
    outer: ir.Graph, layer: ir.Node, recurrence: ir.Value, state_bias: ir.Value, backward: bool
) -> ir.Graph:
    """Takes the state's parts and a position's input gates; gives the new parts, then their trails.

    Going backward it also takes `real` [batch, 1], which holds the state at zero until the line begins.
    Going forward it runs on over the padding, so the final state is read from the trails.
    """
    size, is_lstm = size_of(layer), layer.op_type == "LSTM"
    state = [ir.val(name, ir.DataType.FLOAT) for name in (["h", "c"] if is_lstm else ["h"])]
    gates, real = ir.val("gates", ir.DataType.FLOAT), ir.val("real", ir.DataType.FLOAT)
    body = ir.Graph([*state, gates, real] if backward else [*state, gates], [], nodes=[], name="position")
    editor = Editor(body, constants=outer)
    op = editor.op
    state_gates = op("MatMul", state[0], recurrence)
    if is_lstm:  # its state's bias is in the input gates
        enter, output, forget, update = editor.ops(
            4, "Split", op("Add", gates, state_gates), [size] * 4, axis=1
        )
        entering = op("Mul", op("Sigmoid", enter), op("Tanh", update))
        cell = op("Add", op("Mul", op("Sigmoid", forget), state[1]), entering)
        cell = op("Mul", cell, real) if backward else cell
        parts = [op("Mul", op("Sigmoid", output), op("Tanh", cell)), cell]
    else:
        hidden = _gru(editor, gates, op("Add", state_gates, state_bias), state[0], size)
        parts = [op("Mul", hidden, real) if backward else hidden]
    body.outputs.extend([*parts, *(op("Identity", part) for part in (parts[:1] if backward else parts))])
    for value in body.outputs:
        value.dtype, value.shape = ir.DataType.FLOAT, ir.Shape([None, size])
    return body


def _gru(editor: Editor, gates: ir.Value, state_gates: ir.Value, hidden: ir.Value, size: int) -> ir.Value:
    op = editor.op
    input_doors, input_new = editor.ops(2, "Split", gates, [2 * size, size], axis=1)
    state_doors, state_new = editor.ops(2, "Split", state_gates, [2 * size, size], axis=1)
    keep, reset = editor.ops(
        2, "Split", op("Sigmoid", op("Add", input_doors, state_doors)), [size] * 2, axis=1
    )
    new = op("Tanh", op("Add", input_new, op("Mul", reset, state_new)))
    return op("Add", new, op("Mul", keep, op("Sub", hidden, new)))
