"""What every pass needs: adding nodes, reading constants, and cleaning up."""

from typing import Any, cast

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

OPSET = 18
IR_VERSION = 9  # newer ones are refused by older ONNX Runtimes
INT, FLOAT = ir.DataType.INT64, ir.DataType.FLOAT
SMALL_TENSOR = 4096
"""Up to this many elements, a tensor stays in its graph's own file."""


class Editor:
    """Appends nodes to `graph`. `tidy` puts them in order afterwards."""

    def __init__(self, graph: ir.Graph, constants: ir.Graph | None = None) -> None:
        self._graph = graph
        self._constants = graph if constants is None else constants

    def op(self, op_type: str, *inputs: Any, **attributes: Any) -> ir.Value:
        return self.ops(1, op_type, *inputs, **attributes)[0]

    def ops(self, outputs: int, op_type: str, *inputs: Any, **attributes: Any) -> list[ir.Value]:
        """An input that is not a value becomes a constant. "domain.Op" names another domain's operator."""
        domain, _, name = op_type.rpartition(".")
        values = [None if value is None else self._value(value) for value in inputs]
        node = ir.node(name, values, attributes, domain=domain, num_outputs=outputs)
        self._graph.append(node)
        return list(node.outputs)

    def inline(self, graph: ir.Graph, inputs: dict[str, Any]) -> dict[str, ir.Value]:
        """Appends a copy of `graph` on the inputs of those names, and returns its outputs by name."""
        graph = graph.clone()
        given = {value: inputs[str(value.name)] for value in graph.inputs}
        given |= {value: array_of(value) for value in graph.initializers.values()}
        outputs = {str(value.name): value for value in graph.outputs}
        nodes = list(graph)
        graph.outputs.clear()
        graph.remove(nodes)
        for old, new in given.items():
            if old.uses() or old in outputs.values():
                value = self._value(new)
                ir.convenience.replace_all_uses_with(old, value)
                outputs = {name: value if output is old else output for name, output in outputs.items()}
        constants = set(self._constants.initializers.values())
        for node in nodes:
            node.name = None
            for value in node.outputs:
                value.name = None
            if constant := constants.issuperset(node.inputs):  # worked out once, outside any loop
                constants.update(node.outputs)
            (self._constants if constant else self._graph).append(node)
        return outputs

    def range(self, value: ir.Value) -> ir.Value:
        """Returns 0, 1, 2, ... along the value's first axis."""
        return self.op("Range", np.int64(0), self.op("Squeeze", self.op("Shape", value, end=1)), np.int64(1))

    def _value(self, content: Any) -> ir.Value:
        return content if isinstance(content, ir.Value) else self.constant(content)

    def constant(self, content: Any) -> ir.Value:
        tensor = ir.tensor(np.asarray(content, np.int64 if isinstance(content, list) else None, order="C"))
        names = (f"constant_{index}" for index in range(len(self._constants.initializers), -1, -1))
        name = next(name for name in names if name not in self._constants.initializers)
        value = ir.val(name, tensor.dtype, tensor.shape.numpy(), const_value=tensor)
        self._constants.register_initializer(value)
        return value


def input_of(node: ir.Node, index: int) -> ir.Value:
    return cast(ir.Value, node.inputs[index])


def producer_of(value: ir.Value) -> ir.Node:
    return cast(ir.Node, value.producer())


def made_by(value: ir.Value, op_type: str) -> bool:
    return (node := value.producer()) is not None and node.op_type == op_type


def width_of(value: ir.Value) -> int:
    width = value.shape and value.shape[-1]
    assert isinstance(width, int)
    return width


def array_of(value: ir.Value | None) -> np.ndarray | None:
    return None if value is None or value.const_value is None else value.const_value.numpy()


def constant_input(node: ir.Node, index: int) -> np.ndarray:
    array = array_of(node.inputs[index])
    assert array is not None
    return array


def is_constant(value: ir.Value | None) -> bool:
    """Says whether the value follows from initializers alone."""
    node = value and value.producer()
    return all(map(is_constant, node.inputs)) if node else value is not None and value.is_initializer()


def is_weight_matmul(node: ir.Node) -> bool:
    return node.op_type == "MatMul" and (weight := array_of(node.inputs[1])) is not None and weight.ndim == 2


def nodes_of(graph: ir.Graph, *op_types: str) -> list[ir.Node]:
    return [node for node in graph if node.op_type in op_types]


def graph_input(model: ir.Model, name: str) -> ir.Value:
    return next(value for value in model.graph.inputs if value.name == name)


def to_bytes(model: ir.Model) -> bytes:
    return bytes(ir.to_proto(model).SerializeToString())


def replace(old: ir.Value, new: ir.Value) -> None:
    if old.is_graph_output():
        new.type, new.shape = old.type, old.shape
        old.name, new.name = new.name, old.name
    ir.convenience.replace_all_uses_with(old, new, replace_graph_outputs=True)


def tidy(model: ir.Model) -> None:
    """Sorts the nodes, and removes unused ones and the tracer's notes, which hold local paths."""
    model.graph.sort()
    passes = [common.RemoveUnusedNodesPass(), common.NameFixPass(), common.ClearMetadataAndDocStringPass()]
    ir.passes.Sequential(*passes)(model)
    # ONNX Runtime may order nodes otherwise, so a body's names must differ even from later outer ones.
    for number, body in enumerate(model.graph.subgraphs()):
        for index, value in enumerate([*body.inputs, *(value for node in body for value in node.outputs)]):
            value.name = f"body{number}_{index}"
    inner = [value for node in model.graph for value in node.outputs if not value.is_graph_output()]
    for value in inner:
        value.shape = None  # in the tracer's symbols, which ONNX Runtime would plan its buffers by
    for value in [*inner, *model.graph.inputs, *model.graph.outputs, *model.graph.initializers.values()]:
        value.metadata_props.clear()
