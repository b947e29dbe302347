"""Casts the graphs to fp16, except for the log-softmax and all that follows it."""

from collections.abc import Iterable

import onnx_ir as ir

from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import FLOAT, Editor, input_of
from s2s_export.export.passes.head import find_head

_HALF = ir.DataType.FLOAT16


def cast_to_fp16(graphs: Graphs, job: Job) -> bool:
    _cast_graph(graphs.encoder.graph, None)
    _cast_graph(graphs.step.graph, find_head(graphs.step).log_softmax)
    return True


def _cast_graph(graph: ir.Graph, log_softmax: ir.Node | None) -> None:
    """Casts constants last, because ONNX Runtime folds them on the CPU, which has few fp16 kernels."""
    editor = Editor(graph)
    constants = {value: value.dtype for value in graph.initializers.values()}
    kept: set[ir.Value] = set()
    for node in list(graph):
        inputs = [value for value in node.inputs if value is not None]
        if all(value in constants for value in inputs):
            constants |= {value: value.dtype or constants[inputs[0]] for value in node.outputs}
        elif node is log_softmax:
            node.replace_input_with(0, editor.op("Cast", input_of(node, 0), to=FLOAT))
            kept.update(node.outputs)
        elif kept.intersection(inputs):
            kept.update(node.outputs)
        else:
            for index, value in enumerate(node.inputs):
                if value is not None and constants.get(value) == FLOAT:
                    node.replace_input_with(index, editor.op("Cast", value, to=_HALF))
            if node.op_type == "Cast" and node.attributes.get_int("to") == FLOAT:
                node.attributes["to"] = ir.AttrInt64("to", _HALF)
            if node.op_type == "ConstantOfShape":  # this makes input feeding's first vector of zeros
                node.attributes["value"] = ir.AttrTensor("value", ir.tensor([0], _HALF))
            _retype(node.outputs)
    _retype(graph.inputs)


def _retype(values: Iterable[ir.Value]) -> None:
    for value in values:
        if value.dtype == FLOAT:
            value.type = ir.TensorType(_HALF)
