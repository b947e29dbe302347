"""What the graphs for CUDA may use. Each has a kernel at opset 18 in ONNX Runtime 1.30's operator table."""

import onnx
from onnx import TensorProto

FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
NUMBERS = FLOATS | {TensorProto.INT64}

# By operator, the types of its first input.
IN_A_CAPTURE = {
    **dict.fromkeys(["MatMul", "Relu", "Sigmoid", "Tanh", "Softmax", "LayerNormalization"], FLOATS),
    **dict.fromkeys(["Add", "Sub", "Mul", "Gather", "Split", "Concat", "Transpose"], FLOATS),
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast"], FLOATS),
    **dict.fromkeys(["LogSoftmax", "TopK"], frozenset([TensorProto.FLOAT])),
}
IN_THE_ENCODER = IN_A_CAPTURE | {
    **dict.fromkeys(["LSTM", "GRU", "ReduceSum", "Div"], FLOATS),
    **dict.fromkeys(["Shape", "Concat", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Expand"], NUMBERS),
    **dict.fromkeys(["Range", "Less", "ConstantOfShape"], frozenset([TensorProto.INT64])),
    "Cast": NUMBERS | {TensorProto.BOOL},
}


def unfit_nodes(path, allowed):
    graph = onnx.shape_inference.infer_shapes(
        onnx.load(path, load_external_data=False), check_type=True
    ).graph
    types = {
        value.name: value.type.tensor_type.elem_type
        for value in [*graph.input, *graph.value_info, *graph.output]
    }
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    constants, unfit = {tensor.name for tensor in graph.initializer}, []
    for node in graph.node:
        settings = {attribute.name: attribute.i for attribute in node.attribute}
        if constants.issuperset(node.input):  # folded at load by CPU kernels, which lack most of fp16
            constants.update(node.output)
            fits = node.op_type in ("Cast", "Constant") or types[node.input[0]] != TensorProto.FLOAT16
        else:
            fits = types[node.input[0]] in allowed.get(node.op_type, ())
        if node.op_type in ("LSTM", "GRU"):
            fits &= constants.issuperset(node.input[1:4]) and not settings.get("layout")
            fits &= node.op_type == "LSTM" or settings["linear_before_reset"] == 1
        if not fits or node.domain:
            unfit.append((node.op_type, TensorProto.DataType.Name(types[node.input[0]])))
    return unfit


def assert_fit_for_cuda(bundle):
    for precision in ("", ".fp16"):
        assert unfit_nodes(bundle / f"encoder{precision}.onnx", IN_THE_ENCODER) == []
        assert unfit_nodes(bundle / f"decoder{precision}.onnx", IN_A_CAPTURE) == []
