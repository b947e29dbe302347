"""One graph from source ids to ranked hypotheses: the encoder, the search's Loop, and the way back."""

import numpy as np
import onnx_ir as ir

from s2s_export.bundle.spec import LengthCap
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import Editor, tidy
from s2s_export.export.search_loop import search_graph
from s2s_export.runtime.beam import HELD
from s2s_export.runtime.options import MAX_OUTPUT_TOKENS, DecodeOptions
from s2s_export.text.tokenizers import END, PAD

_INT, _DOUBLE = ir.DataType.INT64, ir.DataType.DOUBLE
_CUT_PENALTY = 1e9  # ranks an output that the cap cut below every finished one


def whole_search(graphs: Graphs, allowed: int, cap: LengthCap, options: DecodeOptions) -> ir.Model:
    model = search_graph(
        graphs.step, options.beam_size, allowed, attention=False, stop_early=bool(options.stop_early)
    )
    graph, editor = model.graph, Editor(model.graph)
    source = ir.val("source", _INT, [1, "source"])
    length = editor.op("Shape", source, start=1)
    fed = editor.inline(graphs.encoder.graph, {"source": source, "lengths": length})
    scaled = editor.op("Mul", editor.op("Cast", length, to=_DOUBLE), np.float64(cap.ratio))
    # Rounded up by way of integers, as not every runtime has Ceil for doubles.
    floor = editor.op("Cast", scaled, to=_INT)
    rest = editor.op("Cast", editor.op("Less", editor.op("Cast", floor, to=_DOUBLE), scaled), to=_INT)
    usual = editor.op("Add", editor.op("Add", floor, rest), [cap.slack])
    fed["cap"] = editor.op("Squeeze", editor.op("Min", usual, [MAX_OUTPUT_TOKENS]))
    for value in graph.inputs:
        ir.convenience.replace_all_uses_with(value, fed[str(value.name)])
    choices, tokens, sums = (editor.op("Squeeze", value, [1]) for value in graph.outputs[:3])  # [step, beam]
    graph.inputs[:] = [source]
    graph.outputs.clear()

    steps = editor.op("Squeeze", editor.op("Shape", tokens, end=1))
    lengths = editor.op(
        "Unsqueeze", editor.op("Add", editor.op("Range", np.int64(0), steps, np.int64(1)), [1]), [1]
    )
    scores, places = _ranked_endings(editor, tokens, sums, lengths, steps, options)
    ends = editor.op("Add", editor.op("Div", places, [options.beam_size]), [1])
    parents = editor.op("Div", choices, [min(options.beam_size, allowed)])
    rows = editor.op("Mod", places, [options.beam_size])
    _, backwards = editor.ops(
        2,
        "Scan",
        *(rows, tokens, parents, lengths),
        body=_one_step_back(graph, ends, options.beam_size),
        num_scan_inputs=3,
        scan_input_directions=[1, 1, 1],
        scan_output_directions=[1],
    )
    outputs = {
        "ids": (editor.op("Transpose", backwards, perm=[1, 0]), _INT, ["step"]),
        "lengths": (ends, _INT, []),
        "scores": (scores, ir.DataType.FLOAT, []),
    }
    for name, (value, dtype, axes) in outputs.items():
        value.name, value.dtype, value.shape = name, dtype, ir.Shape([options.beam_size, *axes])
        graph.outputs.append(value)
    tidy(model)
    return model


def _ranked_endings(
    editor: Editor,
    tokens: ir.Value,
    sums: ir.Value,
    lengths: ir.Value,
    steps: ir.Value,
    options: DecodeOptions,
) -> tuple[ir.Value, ir.Value]:
    """The scores [beam] of the places where hypotheses stopped, best first, and those flat places [beam]."""
    op = editor.op
    finished = op("Equal", tokens, [END])
    stops = op(
        "And", op("Or", finished, op("Equal", lengths, steps)), op("Less", op("Abs", sums), np.float32(HELD))
    )
    divisor = op("Pow", op("Cast", lengths, to=ir.DataType.FLOAT), np.float32(options.length_exponent))
    scores = op("Where", stops, op("Div", sums, divisor), np.float32(-HELD))
    penalty = op("Mul", op("Cast", op("Not", finished), to=_DOUBLE), np.float64(_CUT_PENALTY))
    merit = op("Reshape", op("Sub", op("Cast", scores, to=_DOUBLE), penalty), [-1])
    _, places = editor.ops(2, "TopK", merit, [options.beam_size])
    return op("Gather", op("Reshape", scores, [-1]), places), places


def _one_step_back(outer: ir.Graph, ends: ir.Value, beam_size: int) -> ir.Graph:
    """Each hypothesis waits in its row until the step at which it ended, and then follows its parents."""
    rows, tokens, parents, length = inputs = [
        ir.val(name, _INT) for name in ("rows", "tokens", "parents", "length")
    ]
    body = ir.Graph(inputs, [], nodes=[], name="back")
    op = Editor(body, constants=outer).op
    waits = op("Less", ends, length)
    body.outputs.extend(
        [
            op("Where", waits, rows, op("Gather", parents, rows)),
            op("Where", waits, [PAD], op("Gather", tokens, rows)),
        ]
    )
    for value in body.outputs:
        value.dtype, value.shape = _INT, ir.Shape([beam_size])
    return body
