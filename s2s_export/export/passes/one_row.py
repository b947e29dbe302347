"""A step that is only ever given a beam of 1."""

import onnx_ir as ir

from s2s_export.export.passes.editing import (
    Editor,
    constant_input,
    constants_of,
    input_of,
    made_by,
    producer_of,
    replace,
    width_of,
)


def skip_reordering(parents: ir.Value) -> None:
    """Each row is its own parent."""
    for reordering in parents.consumers():
        unflattened = input_of(producer_of(input_of(reordering, 0)), 0)
        replace(reordering.outputs[0], unflattened)


def drop_parents(step: ir.Graph) -> None:
    """Each row continues itself, and the state comes and goes in parts, so none of it is copied."""
    tokens, parents, count, state, *memory = step.inputs
    skip_reordering(parents)
    parts = [(state, step.outputs[0], width_of(state))]
    for split in [node for node in state.consumers() if node.op_type == "Split" and len(node.outputs) > 1]:
        joined = [value for value in producer_of(step.outputs[0]).inputs if value is not None]
        parts = list(zip(split.outputs, joined, constant_input(split, 1).tolist(), strict=True))

    fed, results = [], []
    for index, (old, new, width) in enumerate(parts):
        fed.append(part := ir.val(f"state{index}", ir.DataType.FLOAT, ["batch", 1, width]))
        replace(old, part)
        new = Editor(step).op("Identity", new) if new in results else new  # a feed can be the state itself
        new.name, new.type, new.shape = f"next_state{index}", part.type, part.shape
        results.append(new)
    step.outputs[:1] = results
    step.inputs[:] = [tokens, count, *fed, *memory]


def multiply_by_gate(step: ir.Graph) -> None:
    """Each gate gets a product of its own, so that no operator has to cut them apart."""
    editor, constants = Editor(step), constants_of(step)

    def split(value: ir.Value, count: int) -> list[ir.Value]:
        node = None if value in constants or len(value.uses()) > 1 else value.producer()
        if node and node.op_type == "Add":
            terms = zip(split(input_of(node, 0), count), split(input_of(node, 1), count), strict=True)
            return [editor.op("Add", *pair) for pair in terms]
        if node and node.op_type == "Gather" and node.inputs[0] in constants:
            return [editor.op("Gather", table, node.inputs[1]) for table in split(input_of(node, 0), count)]
        if node and node.op_type == "MatMul" and node.inputs[1] in constants:
            return [editor.op("MatMul", node.inputs[0], weight) for weight in split(input_of(node, 1), count)]
        return editor.ops(count, "Split", value, axis=-1, num_outputs=count)

    for node in [node for node in step if node.op_type == "Split" and "num_outputs" in node.attributes]:
        for old, new in zip(node.outputs, split(input_of(node, 0), len(node.outputs)), strict=True):
            replace(old, new)


def drop_beam_axis(step: ir.Graph) -> None:
    """From the products, each of which is then one Gemm with its Add. Needs the weights' shapes."""
    op, constants = Editor(step).op, constants_of(step)
    flat: dict[ir.Value | None, ir.Value] = {}  # for [batch, 1, width], the same as [batch, width]

    def rows(value: ir.Value | None) -> ir.Value | None:
        if value not in constants and value not in flat:
            flat[value] = op("Flatten", value, axis=2)
        return flat.get(value, value)

    for node in [node for node in step if node.outputs[0] not in constants]:
        first = input_of(node, 0)
        if node.op_type == "Add" and _is_linear(first, constants):
            features, weight = producer_of(first).inputs
            result = op("Gemm", rows(features), weight, rows(node.inputs[1]))
        elif node.op_type == "Gather" and first in constants:
            result = op("Gather", first, op("Squeeze", node.inputs[1], [1]))
        elif node.op_type in ("Sigmoid", "Tanh") and first in flat:
            result = op(node.op_type, flat[first])
        else:
            continue
        replace(node.outputs[0], whole := op("Unsqueeze", result, [1]))
        flat[whole] = result


def _is_linear(value: ir.Value, constants: set[ir.Value]) -> bool:
    weight = producer_of(value).inputs[1] if made_by(value, "MatMul") else None
    return weight in constants and weight.shape is not None and len(weight.shape) == 2
