"""Multiplies a wide state by its weights before the step reorders it by `parents`.

Rows of a beam often continue the same parent. Given only the parents' states, a step multiplies each once.
"""

import onnx_ir as ir

from s2s_export.bundle import contract
from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import (
    Editor,
    graph_input,
    input_of,
    is_constant,
    nodes_of,
    replace,
    width_of,
)


def state_parts(step: ir.Model) -> list[ir.Value]:
    """Returns the parts of the state after it has been reordered."""
    [state] = graph_input(step, contract.PARENTS).consumers()[0].outputs
    splits = [node for node in state.consumers() if node.op_type == "Split"]
    return list(splits[0].outputs) if splits else [state]


def multiply_before_reordering(graphs: Graphs, job: Job) -> bool:
    state, parents = graph_input(graphs.step, contract.STATE), graph_input(graphs.step, contract.PARENTS)
    # Low-rank factors are cheap, so reordering their results would cost all that this saves.
    if width_of(state) < job.config.min_state_width or "factorize_weights" in graphs.applied:
        return False
    editor, parts = Editor(graphs.step.graph), state_parts(graphs.step)
    replace(parents.consumers()[0].outputs[0], state)
    early = dict.fromkeys(parts if len(parts) > 1 else [state])  # each [old batch, old beam, width]
    for node in nodes_of(graphs.step.graph, "MatMul", "Add", "Concat"):
        if not is_constant(node.outputs[0]):
            if all(value in early or is_constant(value) for value in node.inputs):
                early[node.outputs[0]] = None
            elif total := _regroup(editor, node, early):
                early[total] = None

    for value in early:
        if readers := [use for use in value.uses() if use.node.outputs[0] not in early]:
            rows = editor.op("Gather", editor.op("Flatten", value, axis=2), parents)
            for reader, index in readers:
                reader.replace_input_with(index, rows)
    return True


def _regroup(editor: Editor, node: ir.Node, early: dict[ir.Value, None]) -> ir.Value | None:
    """Rewrites (late + early) + early as late + (early + early), so that only one sum is reordered."""
    inner = input_of(node, 0).producer()
    if node.op_type != "Add" or inner is None or inner.op_type != "Add":
        return None
    if inner.inputs[1] not in early or node.inputs[1] not in early:
        return None
    total = editor.op("Add", inner.inputs[1], node.inputs[1])
    replace(node.outputs[0], editor.op("Add", inner.inputs[0], total))
    return total
