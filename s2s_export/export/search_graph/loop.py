"""Puts one line's search into an ONNX Loop: the step graph, then the runtime's own beam update, traced."""

import ndonnx
import numpy as np
import onnx_ir as ir
import onnxscript.optimizer
from onnxscript.rewriter import pattern

from s2s_export.bundle import contract
from s2s_export.bundle.contract import CANDIDATES, COUNT, LOG_PROBS, PARENTS, TOKENS
from s2s_export.export.passes.editing import INT, IR_VERSION, Editor, input_of, producer_of, replace, tidy
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.search.beam import HELD, advance, find_stops, hold_stopped, holding_pattern
from s2s_export.text.tokenizers import START


def search_graph(step: ir.Model, options: DecodeOptions, allowed: int, attention: bool) -> ir.Model:
    """The graph takes the cap and the encoder's outputs. `allowed` bounds a row's candidates."""
    fed = [value for value in step.graph.inputs if value.name not in (TOKENS, PARENTS, COUNT)]
    inputs = {str(value.name): ir.val(value.name, value.dtype, value.shape) for value in fed}
    cap, beam, count = ir.val(contract.CAP, INT, []), options.beam_size, min(options.beam_size, allowed)
    graph = ir.Graph(
        [cap, *inputs.values()], [], nodes=[], name="search", opset_imports={**step.opset_imports}
    )

    # A Loop's outputs keep their shape, so the beam has its full width from the start, with one live row.
    first = {
        TOKENS: np.full((1, beam), START),
        "scores": np.array([[0] + [-HELD] * (beam - 1)], np.float32),
        PARENTS: np.zeros((1, beam), np.int64),
    }
    carried = {name: ir.val(name, ir.DataType.from_numpy(it.dtype), it.shape) for name, it in first.items()}
    states = [name for name in inputs if contract.next_name(name) in [it.name for it in step.graph.outputs]]
    carried |= {name: ir.val(name, inputs[name].dtype) for name in states}
    counters = [ir.val("turn", INT, []), ir.val("going", ir.DataType.BOOL, [1, 1])]
    body = ir.Graph([*counters, *carried.values()], [], nodes=[], name="step")
    inner = Editor(body, constants=graph)
    found = inner.inline(step.graph, inputs | carried | {COUNT: [count]})
    found |= inner.inline(_traced_update(options, count), carried | found | {"lines": [[0]]})
    if beam == 1:  # the one row is its own parent, so nothing needs reordering
        for gather in carried[PARENTS].consumers():
            replace(gather.outputs[0], input_of(producer_of(input_of(gather, 0)), 0))
    parents = carried[PARENTS] if beam == 1 else inner.op("Div", found[contract.CHOICES], np.int64(count))
    found[contract.next_name(PARENTS)], parents.dtype = parents, INT
    found[TOKENS] = found[contract.next_name(TOKENS)]

    collected = [contract.CHOICES, TOKENS, contract.SUMS, LOG_PROBS, CANDIDATES]
    collected += [contract.ATTENTION] if attention else []
    for name in ["going", *map(contract.next_name, carried), *collected]:
        value = found[name]
        if value.is_graph_output() or value.producer() not in list(body):  # each output needs its own node
            value = inner.op("Identity", value)
        value.type, value.shape = found[name].type, None
        body.outputs.append(value)
    starts = [np.array([[True]]), *first.values(), *(inputs[name] for name in states)]
    results = Editor(graph).ops(len(carried) + len(collected), "Loop", cap, *starts, body=body)
    for name, value in zip(collected, results[len(carried) :], strict=True):
        value.name, value.type = name, found[name].type
        graph.outputs.append(value)
    tidy(model := ir.Model(graph, ir_version=IR_VERSION))
    return model


def _traced_update(options: DecodeOptions, count: int) -> ir.Graph:
    beam = options.beam_size
    inputs = {
        "scores": ndonnx.argument(shape=(1, beam), dtype=ndonnx.float32),
        LOG_PROBS: ndonnx.argument(shape=(1, beam, count), dtype=ndonnx.float32),
        CANDIDATES: ndonnx.argument(shape=(1, beam, count), dtype=ndonnx.int64),
        "lines": ndonnx.argument(shape=(1, 1), dtype=ndonnx.int64),
    }
    choices, tokens, sums = advance(ndonnx, *inputs.values(), ndonnx.asarray(holding_pattern(beam)))  # type: ignore[call-arg]
    # The Loop's own trip count enforces the cap.
    scores, going = hold_stopped(ndonnx, sums, find_stops(ndonnx, tokens, sums, None, options))
    outputs = {contract.CHOICES: choices, contract.SUMS: sums, "going": going}
    return build_graph(inputs, outputs | {contract.next_name(TOKENS): tokens, "next_scores": scores})


def build_graph(inputs: dict[str, ndonnx.Array], outputs: dict[str, ndonnx.Array]) -> ir.Graph:
    """Returns the graph of what ndonnx has recorded between these arrays, ready to be inlined."""
    model = ir.from_proto(ndonnx.build(inputs, outputs))
    onnxscript.optimizer.optimize_ir(model)
    # The array API's `take` needs flat indices, but ONNX's Gather does not.
    pattern.RewriteRule(
        lambda op, data, ids, flat, shape: op.Reshape(op.Gather(data, op.Reshape(ids, flat)), shape),
        lambda op, data, ids, **_: op.Gather(data, ids),
        remove_nodes=False,
    ).apply_to_model(model)
    for node in model.graph:
        node.attributes.pop("saturate", None)  # it is only for float8, and opset 18 does not know it
    tidy(model)
    return model.graph
