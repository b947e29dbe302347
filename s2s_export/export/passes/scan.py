"""Rewrites ONNX's LSTM and GRU as a Scan, so that other passes can reach their matrix multiplications.

ONNX Runtime has no int8 GRU, and none of its fused layers can take its input gates from a table.
"""

from functools import cache
from typing import Any, cast

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes import common

from s2s_export.bundle import contract
from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import (
    FLOAT,
    INT,
    Editor,
    input_of,
    made_by,
    nodes_of,
    producer_of,
    replace,
    tidy,
)
from s2s_export.export.passes.tables import look_up_matmuls
from s2s_export.export.trace import trace
from s2s_export.model.cells import Gru, Lstm, Recurrent

_CELLS: dict[str, type[Recurrent]] = {"LSTM": Lstm, "GRU": Gru}


def unroll_large_layers(graphs: Graphs, job: Job) -> bool:
    """A smaller layer is faster fused for one line, because a Scan runs each node at each position."""
    layers = [it for it in nodes_of(graphs.encoder.graph, *_CELLS) if size_of(it) >= job.config.min_scan_size]
    for layer in layers:
        unroll(graphs.encoder.graph, layer)
    return bool(layers)


def look_up_first_layer(graphs: Graphs, job: Job) -> bool:
    """Takes the input gates of the encoder's first layer from a table, which is built as the graph loads."""
    common.ShapeInferencePass()(graphs.encoder)
    layer, config = nodes_of(graphs.encoder.graph, *_CELLS)[0], job.config
    directions, gates, embedding = cast(ir.Shape, input_of(layer, 1).shape).numpy()
    table = len(job.run.source) * directions * gates
    if gates * embedding < config.min_table_saving or table > config.max_encoder_table:
        return False
    unroll(graphs.encoder.graph, layer)
    tidy(graphs.encoder)
    return look_up_matmuls(graphs, job)


def size_of(layer: ir.Node) -> int:
    return int(layer.attributes["hidden_size"].value)


def unroll(graph: ir.Graph, layer: ir.Node) -> None:
    """Rearranges the layer's weights with nodes, which constant folding later removes."""
    editor, size, cell = Editor(graph), size_of(layer), _CELLS[layer.op_type]
    op, inputs = editor.op, input_of(layer, 0)
    rows = np.argsort(cell.onnx_rows(size))  # back into PyTorch's order of gates
    lengths = op("Unsqueeze", op("Cast", layer.inputs[4], to=INT), [1])  # [batch, 1]
    zeros = op("ConstantOfShape", op("Concat", op("Shape", lengths, end=1), [size], axis=0))
    starts = [zeros] * cell.state_parts
    # The ids have as many positions as their embeddings, whose lookup a table may replace.
    by_position = input_of(producer_of(inputs), 1) if made_by(inputs, "Gather") else inputs
    real = op("Cast", op("Less", op("Reshape", editor.range(by_position), [-1, 1, 1]), lengths), to=FLOAT)
    last = op("Concat", op("Sub", lengths, [1]), op("Unsqueeze", editor.range(lengths), [1]), axis=1)

    directions = []
    for backward in range(2 if layer.attributes.get_string("direction") == "bidirectional" else 1):
        weight, recurrence, bias = (op("Gather", layer.inputs[i], np.int64(backward)) for i in (1, 2, 3))
        weight, recurrence = (op("Transpose", op("Gather", it, rows)) for it in (weight, recurrence))
        input_bias, state_bias = op("Gather", bias, rows), op("Gather", bias, rows + len(rows))
        if cell is Lstm:  # it only ever adds its two biases, so both can go into a table
            input_bias = op("Add", input_bias, state_bias)
        gates = op("Add", op("MatMul", inputs, weight), input_bias)
        body = _body(graph, cell, size, recurrence, None if cell is Lstm else state_bias, bool(backward))
        scanned = [gates, real] if backward else [gates]
        directed = {
            "scan_input_directions": [backward] * len(scanned),
            "scan_output_directions": [backward] * (len(body.outputs) - len(starts)),
        }
        results = editor.ops(
            len(body.outputs), "Scan", *starts, *scanned, body=body, num_scan_inputs=len(scanned), **directed
        )
        ends, sequences = results[: len(starts)], results[len(starts) :]
        finals = ends if backward else [op("GatherND", sequence, last) for sequence in sequences]
        directions.append([op("Unsqueeze", sequences[0], [1]), *(op("Unsqueeze", it, [0]) for it in finals)])
    for index, old in enumerate(layer.outputs):
        replace(old, op("Concat", *(found[index] for found in directions), axis=1 if index == 0 else 0))


def _body(
    outer: ir.Graph,
    cell: Any,
    size: int,
    recurrence: ir.Value,
    bias: ir.Value | None,
    backward: bool,
) -> ir.Graph:
    """Builds the graph for one position. It returns the new state, then the parts that Scan collects.

    Going backward, `real` [batch, 1] holds the state at zero until the line begins. Going forward, the
    Scan runs on over the padding, so the final state is read from the collected parts.
    """
    state = {f"state{part}": ir.val(f"state{part}", FLOAT) for part in range(cell.state_parts)}
    gates, real = ir.val("gates", FLOAT), ir.val("real", FLOAT)
    body = ir.Graph([*state.values(), gates, *([real] if backward else [])], [], nodes=[], name="position")
    editor = Editor(body, constants=outer)
    state_gates = editor.op("MatMul", state["state0"], recurrence)
    state_gates = state_gates if bias is None else editor.op("Add", state_gates, bias)
    found = editor.inline(
        _traced_cell(cell, size), state | {"input_gates": gates, "state_gates": state_gates}
    )
    parts = [editor.op("Mul", part, real) if backward else part for part in found.values()]
    body.outputs.extend([*parts, *(editor.op("Identity", it) for it in (parts[:1] if backward else parts))])
    for value in body.outputs:
        value.dtype, value.shape = FLOAT, ir.Shape([None, size])
    return body


@cache
def _traced_cell(cell: Any, size: int) -> ir.Graph:
    """Traces the model's own cell equations."""
    module = torch.nn.Module()
    module.forward = cell.update
    state, batch = [f"state{part}" for part in range(cell.state_parts)], {0: "batch"}
    gates = [torch.zeros(2, len(cell.onnx_rows(size))) for _ in range(2)]
    inputs = dict.fromkeys(["input_gates", "state_gates", *state], batch)
    outputs = dict.fromkeys(map(contract.next_name, state), batch)
    return trace(module.eval(), (*gates, [torch.zeros(2, size) for _ in state]), inputs, outputs).graph
