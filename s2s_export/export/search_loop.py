"""One line's whole search as an ONNX Loop: the step graph, and the runtime's own beam update, traced."""

import ndonnx
import numpy as np
import onnx_ir as ir
import onnxscript.optimizer

from s2s_export.export.passes.editing import IR_VERSION, Editor, input_of, producer_of, replace, tidy
from s2s_export.export.passes.one_row import skip_reordering
from s2s_export.runtime.beam import HELD, advance, hold_stopped, holding_pattern
from s2s_export.text.tokenizers import END, START

_INT, _FLOAT, _BOOL = ir.DataType.INT64, ir.DataType.FLOAT, ir.DataType.BOOL
_STEERING = ("tokens", "parents", "count")


def search_graph(
    step: ir.Model, beam_size: int, allowed: int, attention: bool, stop_early: bool = False
) -> ir.Model:
    """Takes `cap` and the encoder's outputs, and returns a Trail. `allowed` bounds a row's candidates."""
    fed = [value for value in step.graph.inputs if value.name not in _STEERING]
    inputs = {str(value.name): ir.val(value.name, value.dtype, value.shape) for value in fed}
    cap = ir.val("cap", _INT, [])
    graph = ir.Graph(
        [cap, *inputs.values()], [], nodes=[], name="search", opset_imports=dict(step.opset_imports)
    )
    outer = Editor(graph)
    count = min(beam_size, allowed)

    # The beam has its full width from the start, with one live row, as a Loop's outputs keep their shape.
    first = {
        "tokens": np.full((1, beam_size), START),
        "scores": np.array([[0] + [-HELD] * (beam_size - 1)], np.float32),
        "parents": np.zeros((1, beam_size), np.int64),
    }
    carried = {name: ir.val(name, ir.DataType.from_numpy(a.dtype), a.shape) for name, a in first.items()}
    carried["state"] = ir.val("state", _FLOAT)
    body_inputs = [ir.val("turn", _INT, []), ir.val("going", _BOOL, [1, 1]), *carried.values()]
    body = ir.Graph(body_inputs, [], nodes=[], name="step")
    inner = Editor(body, constants=graph)
    found = inner.inline(step.graph, inputs | carried | {"count": [count]})
    found |= inner.inline(_traced_update(beam_size, count), carried | found | {"lines": [[0]]})
    if beam_size == 1:  # the one row is its own parent, and ends the search with its end token
        skip_reordering(carried["parents"])
        found |= {"next_parents": carried["parents"], "next_scores": found["sums"]}
        found["going"] = inner.op("Not", found["stops"])
    else:
        found["next_parents"] = inner.op("Div", found["choices"], np.int64(count))
        least = inner.op("ReduceMin", inner.op("Abs", found["next_scores"]))
        found["going"] = inner.op("Less", least, np.float32(HELD))
        if stop_early:  # finished places come first, and then the likeliest live one
            finished = inner.op("Cast", inner.op("Equal", found["sums"], np.float32(HELD)), to=_FLOAT)
            leader = inner.op("ArgMin", finished, axis=1)
            ended = inner.op("Equal", inner.op("GatherElements", found["next_tokens"], leader, axis=1), [END])
            found["going"] = inner.op("And", found["going"], inner.op("Not", ended))
    found["going"].dtype, found["next_parents"].dtype = _BOOL, _INT

    trail = ["choices", "next_tokens", "sums", "log_probs", "candidates"] + ["attention"] * attention
    for name in ["going", *(f"next_{name}" for name in carried), *trail]:
        value = found[name]
        if value.is_graph_output() or value.producer() not in list(
            body
        ):  # each output needs a node of its own
            value = inner.op("Identity", value)
            value.type = found[name].type
        value.shape = None
        body.outputs.append(value)
    starts = [np.array([[True]]), *first.values(), inputs["state"]]
    results = outer.ops(len(carried) + len(trail), "Loop", cap, *starts, body=body)[len(carried) :]
    for name, value in zip(trail, results, strict=True):
        value.name, value.type = name.removeprefix("next_"), found[name].type
        graph.outputs.append(value)
    model = ir.Model(graph, ir_version=IR_VERSION)
    tidy(model)
    return model


def _traced_update(beam_size: int, count: int) -> ir.Graph:
    inputs = {
        "scores": ndonnx.argument(shape=(1, beam_size), dtype=ndonnx.float32),
        "log_probs": ndonnx.argument(shape=(1, beam_size, count), dtype=ndonnx.float32),
        "candidates": ndonnx.argument(shape=(1, beam_size, count), dtype=ndonnx.int64),
        "lines": ndonnx.argument(shape=(1, 1), dtype=ndonnx.int64),
    }
    hold = ndonnx.asarray(holding_pattern(beam_size))
    choices, tokens, sums = advance(ndonnx, **inputs, hold=hold, beam_size=beam_size)
    stops = tokens == END
    outputs = {"choices": choices, "sums": sums, "stops": stops}
    outputs |= {"next_tokens": tokens, "next_scores": hold_stopped(ndonnx, sums, stops)}
    model = ir.from_proto(ndonnx.build(inputs, outputs))
    onnxscript.optimizer.optimize_ir(model)
    _gather_without_reshaping(model.graph)
    tidy(model)
    return model.graph


def _gather_without_reshaping(graph: ir.Graph) -> None:
    """The array API's `take` needs flat indices, and ONNX's Gather does not."""
    for node in [node for node in graph if node.op_type == "Gather"]:
        indices = input_of(producer_of(input_of(node, 1)), 0)
        replace(
            node.outputs[0].consumers()[0].outputs[0], Editor(graph).op("Gather", node.inputs[0], indices)
        )
