"""The int8 output layer, cut down to each line's own shortlist."""

import sys

import numpy as np
import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, array_of, constant_input, input_of, producer_of, replace
from s2s_export.export.passes.int8 import PRODUCT, quantize_weight


def restrict_output(
    encoder: ir.Graph, step: ir.Graph, shared: np.ndarray, rest_weight: np.ndarray, rest_bias: float
) -> None:
    """The encoder picks each line's columns once, and they travel to the step as part of its memory.

    `shared` are ids that every list begins with. Their columns are one product for the whole batch.
    One more column comes last: it stands for all other tokens in the softmax, and is never a candidate.
    """
    top = next(node for node in step if node.op_type == "TopK")
    banning = producer_of(input_of(top, 0))
    product = producer_of(input_of(producer_of(input_of(banning, 0)), 0))
    weight, scales = constant_input(product, 1), constant_input(product, 3)
    # An all-zero bias has been optimised away. The list's filler is a banned token, so the bans mask it.
    bias = array_of(product.inputs[6]) if len(product.inputs) > 6 else None
    bias = constant_input(banning, 1) + (0 if bias is None else bias)
    editor = Editor(step)
    activations, _, scale, _, zero = product.inputs[:5]
    shared_logits = editor.op(
        PRODUCT, activations, weight[:, shared], scale, scales[shared], zero, None, bias[shared]
    )

    rest_levels, rest_scale = quantize_weight(rest_weight[:, None])
    weight, scales = np.hstack([weight, rest_levels]), np.append(scales, rest_scale)
    # With no zero point and no scaling in the product, ONNX Runtime multiplies one row without first
    # repacking the columns, which is most of the work. So both move into the scales and the bias.
    scales = scales * constant_input(product, 2)
    offsets = float(constant_input(product, 4)) * weight.sum(0, dtype=np.float64) * scales
    bias = (np.append(bias, [np.float64(rest_bias)]) - offsets).astype(np.float32)

    editor = Editor(encoder)
    shortlist = ir.val("shortlist", ir.DataType.INT64, ["batch", "shortlist"])
    encoder.inputs.append(shortlist)
    with_rest = editor.op("Pad", shortlist, [0, 0, 0, 1], np.int64(len(bias) - 1))
    own = editor.op("Slice", with_rest, [len(shared)], [sys.maxsize], [1])
    row = editor.op("Unsqueeze", own, [1])
    columns = editor.op("Transpose", editor.op("Gather", weight.T, own), perm=[0, 2, 1])
    picked = {
        "output_ids": (with_rest, np.int64, []),
        "output_weights": (columns, np.int8, [len(weight)]),
        "output_scales": (editor.op("Gather", scales, row), np.float32, [1]),
        "output_bias": (editor.op("Gather", bias, row), np.float32, [1]),
    }
    for name, (value, dtype, middle) in picked.items():
        last = "columns" if value is with_rest else "own_columns"
        fed = ir.val(name, ir.DataType.from_numpy(np.dtype(dtype)), ["batch", *middle, last])
        value.name, value.type, value.shape = name, fed.type, fed.shape
        encoder.outputs.append(value)
        step.inputs.append(fed)

    editor = Editor(step)
    ids, weights, weight_scales, biases = step.inputs[-len(picked) :]
    sums = editor.op("Cast", editor.op("MatMulInteger", activations, weights), to=ir.DataType.FLOAT)
    own_logits = editor.op("Add", editor.op("Mul", sums, weight_scales), biases)
    logits = editor.op("Concat", shared_logits, own_logits, axis=2)
    listed = editor.op("Slice", editor.op("LogSoftmax", logits), [0], [-1], [2])
    best, places = editor.ops(2, "TopK", listed, top.inputs[1])
    replace(top.outputs[0], best)
    replace(top.outputs[1], editor.op("GatherND", ids, editor.op("Unsqueeze", places, [3]), batch_dims=1))
