"""Products with a wide state, moved ahead of its reordering by `parents`.

Rows of a beam often continue the same parent. Fed only the parents' states, a step does each product once.
"""

import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, constants_of, input_of, replace, width_of
from s2s_export.runtime import onnx_backend


def state_parts(step: ir.Graph) -> list[ir.Value]:
    """Each as the reordering leaves it."""
    [state] = _input(step, "parents").consumers()[0].outputs
    splits = [node for node in state.consumers() if node.op_type == "Split"]
    return list(splits[0].outputs) if splits else [state]


def multiply_before_reordering(step: ir.Graph) -> None:
    state, parents = _input(step, "state"), _input(step, "parents")
    if width_of(state) < onnx_backend.WIDE_STATE:
        return
    editor, constants, parts = Editor(step), constants_of(step), state_parts(step)
    replace(parents.consumers()[0].outputs[0], state)
    early = dict.fromkeys(parts if len(parts) > 1 else [state])  # each [old batch, old beam, width]
    for node in list(step):
        if node.op_type in ("MatMul", "Add", "Concat") and node.outputs[0] not in constants:
            if all(value in early or value in constants for value in node.inputs):
                early[node.outputs[0]] = None
            elif total := _regroup(editor, node, early):
                early[total] = None

    for value in early:
        readers = [use for use in value.uses() if use.node.outputs[0] not in early]
        if readers:
            rows = editor.op("Gather", editor.op("Flatten", value, axis=2), parents)
            for reader, index in readers:
                reader.replace_input_with(index, rows)


def _input(step: ir.Graph, name: str) -> ir.Value:
    return next(value for value in step.inputs if value.name == name)


def _regroup(editor: Editor, node: ir.Node, early: dict[ir.Value, None]) -> ir.Value | None:
    """(late + early) + early becomes late + (early + early), whose sum is then reordered as one."""
    inner = input_of(node, 0).producer()
    if node.op_type != "Add" or inner is None or inner.op_type != "Add":
        return None
    if inner.inputs[1] not in early or node.inputs[1] not in early:
        return None
    total = editor.op("Add", inner.inputs[1], node.inputs[1])
    replace(node.outputs[0], editor.op("Add", inner.inputs[0], total))
    return total
