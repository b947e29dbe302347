"""Products with a wide context, moved to the values that the context is a weighted sum of.

They are then computed once for each source position, and not for each row of each step.
"""

import numpy as np
import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, array_of, input_of, producer_of, replace, width_of

NARROWEST_CONTEXT = 256
"""Summing projected values costs a line's length where the product cost the context's width."""
_WIDEST_VALUES = 1 << 14  # bounds a batch's memory


def project_values(encoder: ir.Graph, step: ir.Graph, head_offset: int | None) -> None:
    """`values` becomes its products side by side, after itself if the plain context is still read.

    `head_offset` is where the context starts among the output layer's inputs. None leaves that layer whole.
    """
    fed = next((value for value in step.inputs if value.name == "values"), None)
    if fed is None or (width := width_of(fed)) < NARROWEST_CONTEXT:
        return
    context = fed.consumers()[0].outputs[0]
    products = [node for node in context.consumers() if _weight(node) is not None]
    if head_offset is not None:
        joins = [node for node in context.consumers() if node.op_type == "Concat"]
        products += [
            node for join in joins for node in join.outputs[0].consumers() if _weight(node) is not None
        ]
    weights = [weight for node in products if (weight := _weight(node)) is not None]
    if not products or sum(map(len, weights)) > _WIDEST_VALUES:
        return

    values = next(value for value in encoder.outputs if value.name == "values")
    ahead, editor = Editor(encoder), Editor(step)
    parts = [values] * (len(products) < len(context.consumers()))
    widths = [width] * len(parts) + [len(weight) for weight in weights]
    readers = context.uses()
    sums = editor.ops(len(widths), "Split", context, widths, axis=2)
    for reader, index in readers:
        reader.replace_input_with(index, sums[0])
    for node, weight, summed in zip(products, weights, sums[len(parts) :], strict=True):
        join, start = producer_of(input_of(node, 0)), 0
        if join.op_type == "Concat" and head_offset is not None:
            place, start = join.inputs.index(sums[0]), head_offset
            others = editor.op("Concat", *join.inputs[:place], *join.inputs[place + 1 :], axis=2)
            columns = [*range(start), *range(start + width, weight.shape[1])]
            summed = editor.op("Add", editor.op("MatMul", others, _columns(editor, weight, columns)), summed)
        parts.append(ahead.op("MatMul", values, _columns(ahead, weight, [*range(start, start + width)])))
        replace(node.outputs[0], summed)

    wider = ahead.op("Concat", *parts, axis=2)
    encoder.outputs[list(encoder.outputs).index(values)] = wider
    values.name, wider.name, wider.dtype = None, "values", ir.DataType.FLOAT
    wider.shape = fed.shape = ir.Shape(["batch", "source", sum(widths)])


def _weight(node: ir.Node) -> np.ndarray | None:
    """A linear layer's weight [outputs, inputs], as the run stores it."""
    transpose = input_of(node, 1).producer() if node.op_type == "MatMul" else None
    return array_of(transpose.inputs[0]) if transpose and transpose.op_type == "Transpose" else None


def _columns(editor: Editor, weight: np.ndarray, columns: list[int]) -> ir.Value:
    """Left to ONNX Runtime to fold as it loads, so that the bundle stores the weight once."""
    return editor.op("Gather", editor.op("Transpose", weight), columns)
