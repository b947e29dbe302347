"""Keys by position, not by unit: ONNX Runtime multiplies one query by them more quickly."""

import onnx_ir as ir

from s2s_export.export.passes.editing import Editor


def store_keys_by_position(encoder: ir.Graph, step: ir.Graph) -> None:
    """The transpose moves into the step, where ONNX Runtime makes it part of the product."""
    fed = next((value for value in step.inputs if value.name == "keys"), None)
    if fed is None or fed.shape is None or fed.consumers()[0].op_type != "MatMul":
        return
    [(product, index)] = fed.uses()
    product.replace_input_with(index, Editor(step).op("Transpose", fed, perm=[0, 2, 1]))
    place, keys = next(pair for pair in enumerate(encoder.outputs) if pair[1].name == "keys")
    encoder.outputs[place] = by_position = Editor(encoder).op("Transpose", keys, perm=[0, 2, 1])
    keys.name, by_position.name, by_position.type = None, "keys", keys.type
    by_position.shape = fed.shape = ir.Shape(["batch", "source", fed.shape[1]])
