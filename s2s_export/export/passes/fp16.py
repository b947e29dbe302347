"""A graph in fp16, but for the log-softmax and all that follows it."""

import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, input_of

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16


def halve_precision(graph: ir.Graph) -> None:
    """Constants are cast last. ONNX Runtime folds them on the CPU, which has few fp16 kernels."""
    editor = Editor(graph)
    constants = {value: value.dtype for value in graph.initializers.values()}
    kept: set[ir.Value] = set()
    for node in list(graph):
        inputs = [value for value in node.inputs if value is not None]
        if all(value in constants for value in inputs):
            constants |= {value: value.dtype or constants[inputs[0]] for value in node.outputs}
        elif node.op_type == "LogSoftmax":
            node.replace_input_with(0, editor.op("Cast", input_of(node, 0), to=_FLOAT))
            kept.update(node.outputs)
        elif kept.intersection(inputs):
            kept.update(node.outputs)
        else:
            for index, value in enumerate(node.inputs):
                if value is not None and constants.get(value) == _FLOAT:
                    node.replace_input_with(index, editor.op("Cast", value, to=_HALF))
            if node.op_type == "Cast" and node.attributes.get_int("to") == _FLOAT:
                node.attributes["to"] = ir.AttrInt64("to", _HALF)
            if node.op_type == "ConstantOfShape":  # the first fed vector, which is all zeros
                node.attributes["value"] = ir.AttrTensor("value", ir.tensor([0], _HALF))
            for value in node.outputs:
                _halve_type(value)
    for value in graph.inputs:
        _halve_type(value)


def _halve_type(value: ir.Value) -> None:
    if value.dtype == _FLOAT:
        value.type = ir.TensorType(_HALF)
