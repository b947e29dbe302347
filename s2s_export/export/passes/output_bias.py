"""The output layer's bias, as part of its product."""

import numpy as np
import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, input_of, producer_of, replace


def multiply_output_bias(step: ir.Graph) -> None:
    """The bias becomes the weight of a feature that is always 1, which saves a pass over the logits."""
    softmax = next(node for node in step if node.op_type == "LogSoftmax")
    adding = producer_of(input_of(softmax, 0))
    if adding.op_type == "Add" and (product := producer_of(input_of(adding, 0))).op_type == "MatMul":
        op = Editor(step).op
        features = op("Pad", product.inputs[0], [0, 1], np.float32(1), [2])
        weight = op("Concat", product.inputs[1], op("Unsqueeze", adding.inputs[1], [0]), axis=0)
        replace(adding.outputs[0], op("MatMul", features, weight))
