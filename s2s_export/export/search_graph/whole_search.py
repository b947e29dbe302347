"""Builds one graph from source ids to ranked hypotheses: the encoder, the search Loop and backtracking."""

import ndonnx
import numpy as np
import onnx_ir as ir

from s2s_export.bundle import contract
from s2s_export.bundle.spec import LengthCap
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import FLOAT, INT, Editor, tidy
from s2s_export.export.search_graph.loop import build_graph, search_graph
from s2s_export.runtime.options import MAX_OUTPUT_TOKENS, DecodeOptions
from s2s_export.runtime.search.beam import HELD, find_stops, is_live
from s2s_export.text.tokenizers import END, PAD

_DOUBLE = ir.DataType.DOUBLE
_TRUNCATION_PENALTY = 1e9  # ranks a truncated hypothesis below every finished one


def whole_search(graphs: Graphs, allowed: int, cap: LengthCap, options: DecodeOptions) -> ir.Model:
    model = search_graph(graphs.step, options, allowed, attention=False)
    graph, editor, beam = model.graph, Editor(model.graph), options.beam_size
    op, source = editor.op, ir.val(contract.SOURCE, INT, [1, "source"])
    length = op("Shape", source, start=1)
    fed = editor.inline(graphs.encoder.graph, {contract.SOURCE: source, contract.LENGTHS: length})
    scaled = op("Mul", op("Cast", length, to=_DOUBLE), np.float64(cap.ratio))
    # This rounds up by way of integers, because not every runtime has Ceil for doubles.
    floor = op("Cast", scaled, to=INT)
    ceiling = op("Add", floor, op("Cast", op("Less", op("Cast", floor, to=_DOUBLE), scaled), to=INT))
    fed[contract.CAP] = op("Squeeze", op("Min", op("Add", ceiling, [cap.slack]), [MAX_OUTPUT_TOKENS]))
    for value in graph.inputs:
        ir.convenience.replace_all_uses_with(value, fed[str(value.name)])
    choices, tokens, sums = (op("Squeeze", value, [1]) for value in graph.outputs[:3])  # [step, beam]
    graph.inputs[:] = [source]
    graph.outputs.clear()

    lengths = op("Unsqueeze", op("Add", editor.range(tokens), [1]), [1])  # [step, 1]
    best = editor.inline(_traced_ranking(options), {"tokens": tokens, "sums": sums, "lengths": lengths})
    ends, rows = op("Add", op("Div", best["places"], [beam]), [1]), op("Mod", best["places"], [beam])
    scanned = tokens, op("Div", choices, [min(beam, allowed)]), lengths
    backward = {"num_scan_inputs": 3, "scan_input_directions": [1, 1, 1], "scan_output_directions": [1]}
    _, ids = editor.ops(2, "Scan", rows, *scanned, body=_one_step_back(graph, ends, beam), **backward)
    outputs = [("ids", op("Transpose", ids), INT, ["step"]), ("lengths", ends, INT, [])]
    for name, value, dtype, axes in [*outputs, ("scores", best["scores"], FLOAT, [])]:
        value.name, value.dtype, value.shape = name, dtype, ir.Shape([beam, *axes])
        graph.outputs.append(value)
    tidy(model)
    return model


def _traced_ranking(options: DecodeOptions) -> ir.Graph:
    """The graph returns the flat places [beam] where the best hypotheses stopped, and their scores."""
    xp, shape = ndonnx, ("step", options.beam_size)
    tokens, sums = xp.argument(shape=shape, dtype=xp.int64), xp.argument(shape=shape, dtype=xp.float32)
    lengths = xp.argument(shape=("step", 1), dtype=xp.int64)
    stops = find_stops(xp, tokens, sums, lengths == lengths[-1:, :], options) & is_live(sums)
    scores = sums / xp.astype(lengths, xp.float32) ** options.length_exponent
    scores = xp.where(stops, scores, xp.asarray(-HELD, dtype=xp.float32))
    merit = xp.astype(scores, xp.float64) - xp.where(tokens == END, xp.asarray(0.0), _TRUNCATION_PENALTY)
    places = xp.argsort(-xp.reshape(merit, (-1,)))[: options.beam_size]
    outputs = {"places": places, "scores": xp.take(xp.reshape(scores, (-1,)), places)}
    return build_graph({"tokens": tokens, "sums": sums, "lengths": lengths}, outputs)


def _one_step_back(outer: ir.Graph, ends: ir.Value, beam_size: int) -> ir.Graph:
    """Each hypothesis waits in its row until the step at which it ended, and then follows its parents."""
    inputs = rows, tokens, parents, length = [
        ir.val(it, INT) for it in ("rows", "tokens", "parents", "length")
    ]
    body = ir.Graph(inputs, [], nodes=[], name="back")
    op = Editor(body, constants=outer).op
    waits = op("Less", ends, length)
    for waiting, table in [(rows, parents), ([PAD], tokens)]:
        body.outputs.append(value := op("Where", waits, waiting, op("Gather", table, rows)))
        value.dtype, value.shape = INT, ir.Shape([beam_size])
    return body
