"""ONNX's LSTM and GRU, spelled out as a Scan over their definitions, so that their products can be int8.

ONNX Runtime has no int8 GRU, and its int8 LSTM cannot take its input gates from a table.
"""

import numpy as np
import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, constant_input, input_of, replace

SMALLEST_SIZE = 256
"""A smaller layer is faster as one fused operator: a Scan pays for each node at each position."""


def spell_out_recurrence(graph: ir.Graph) -> None:
    editor = Editor(graph)
    layers = [node for node in graph if node.op_type in ("LSTM", "GRU")]
    for node in [node for node in layers if constant_input(node, 2).shape[2] >= SMALLEST_SIZE]:
        inputs = input_of(node, 0)
        weights, recurrences, biases = (constant_input(node, index) for index in (1, 2, 3))
        size = recurrences.shape[2]
        lengths = editor.op("Cast", node.inputs[4], to=ir.DataType.INT64)
        count = editor.op("Squeeze", editor.op("Shape", inputs, end=1))
        positions = editor.op("Reshape", editor.op("Range", np.int64(0), count, np.int64(1)), [-1, 1, 1])
        real = editor.op("Less", positions, editor.op("Unsqueeze", lengths, [1]))  # [source, batch, 1]
        zeros = editor.op("ConstantOfShape", editor.op("Concat", editor.op("Shape", lengths), [size], axis=0))

        directions = []
        for backward, (weight, recurrence, bias) in enumerate(zip(weights, recurrences, biases, strict=True)):
            input_bias, state_bias = np.split(bias, 2)
            gates = editor.op("Add", editor.op("MatMul", inputs, weight.T), input_bias)
            body = _body(graph, node.op_type, recurrence.T, state_bias)
            parts = len(body.outputs) - 1
            *finals, outputs = editor.ops(
                parts + 1,
                "Scan",
                *[zeros] * parts,
                gates,
                real,
                body=body,
                num_scan_inputs=2,
                scan_input_directions=[backward] * 2,
                scan_output_directions=[backward],
            )
            directions.append(
                [editor.op("Unsqueeze", outputs, [1]), *(editor.op("Unsqueeze", f, [0]) for f in finals)]
            )
        for index, old in enumerate(node.outputs):
            replace(old, editor.op("Concat", *(found[index] for found in directions), axis=int(index == 0)))


def _body(outer: ir.Graph, cell: str, recurrence: np.ndarray, bias: np.ndarray) -> ir.Graph:
    """Takes the state's parts, a position's input gates and `real`; gives the new parts and the output."""
    state = [ir.val(name, ir.DataType.FLOAT) for name in (["h", "c"] if cell == "LSTM" else ["h"])]
    gates, real = ir.val("gates", ir.DataType.FLOAT), ir.val("real", ir.DataType.BOOL)
    body = ir.Graph([*state, gates, real], [], nodes=[], name=cell)
    editor = Editor(body, constants=outer)
    state_gates = editor.op("Add", editor.op("MatMul", state[0], recurrence), bias)
    parts = (_lstm if cell == "LSTM" else _gru)(editor, gates, state_gates, state[-1], len(recurrence))
    kept = [editor.op("Where", real, new, old) for new, old in zip(parts, state, strict=True)]
    body.outputs.extend([*kept, parts[0]])  # outputs on padding are masked wherever they are read
    for value in body.outputs:
        value.dtype = ir.DataType.FLOAT
    return body


def _lstm(
    editor: Editor, gates: ir.Value, state_gates: ir.Value, cell: ir.Value, size: int
) -> list[ir.Value]:
    op = editor.op
    doors, update = editor.ops(2, "Split", op("Add", gates, state_gates), [3 * size, size], axis=1)
    enter, output, forget = editor.ops(3, "Split", op("Sigmoid", doors), [size] * 3, axis=1)
    cell = op("Add", op("Mul", forget, cell), op("Mul", enter, op("Tanh", update)))
    return [op("Mul", output, op("Tanh", cell)), cell]


def _gru(
    editor: Editor, gates: ir.Value, state_gates: ir.Value, hidden: ir.Value, size: int
) -> list[ir.Value]:
    op = editor.op
    input_doors, input_new = editor.ops(2, "Split", gates, [2 * size, size], axis=1)
    state_doors, state_new = editor.ops(2, "Split", state_gates, [2 * size, size], axis=1)
    keep, reset = editor.ops(
        2, "Split", op("Sigmoid", op("Add", input_doors, state_doors)), [size] * 2, axis=1
    )
    new = op("Tanh", op("Add", input_new, op("Mul", reset, state_new)))
    return [op("Add", new, op("Mul", keep, op("Sub", hidden, new)))]
