"""Multiplies attention's values, and not their weighted sum (the context), by the weights that read it.

That is done once for each source position, where the context is multiplied for each row of each step.
"""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from s2s_export.bundle import contract
from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import (
    Editor,
    array_of,
    graph_input,
    input_of,
    producer_of,
    replace,
    width_of,
)


def project_values(graphs: Graphs, job: Job, with_head: bool = True) -> bool:
    """`values` becomes its projections side by side, after itself if the plain context is still read."""
    if not job.run.spec.has_attention:
        return False
    fed = graph_input(graphs.step, contract.VALUES)
    width, context = width_of(fed), fed.consumers()[0].outputs[0]
    readers = [it for it in context.consumers() if it.op_type == "MatMul"]
    joins = [it for it in context.consumers() if it.op_type == "Concat"] if with_head else []
    readers += [node for join in joins for node in join.outputs[0].consumers()]
    weights = {node: weight for node in readers if (weight := _weight(node)) is not None}
    total_width = sum(map(len, weights.values()))
    if width < job.config.min_context_width or not 0 < total_width <= job.config.max_values_width:
        return False

    common.ShapeInferencePass(data_prop=True)(graphs.step)
    outputs = graphs.encoder.graph.outputs
    place, values = next(it for it in enumerate(outputs) if it[1].name == contract.VALUES)
    encoder, step = Editor(graphs.encoder.graph), Editor(graphs.step.graph)
    parts = [values] if len(weights) < len(context.consumers()) else []
    widths = [width] * len(parts) + [len(weight) for weight in weights.values()]
    uses = context.uses()
    sums = step.ops(len(widths), "Split", context, widths, axis=2)
    for reader, index in uses:
        reader.replace_input_with(index, sums[0])
    for (node, weight), summed in zip(weights.items(), sums[len(parts) :], strict=True):
        start = 0
        if (join := producer_of(input_of(node, 0))) in joins:
            at = join.inputs.index(sums[0])
            start = sum(width_of(input_of(join, index)) for index in range(at))
            others = step.op("Concat", *join.inputs[:at], *join.inputs[at + 1 :], axis=2)
            columns = [*range(start), *range(start + width, weight.shape[1])]
            summed = step.op("Add", step.op("MatMul", others, _columns(step, weight, columns)), summed)
        parts.append(encoder.op("MatMul", values, _columns(encoder, weight, [*range(start, start + width)])))
        replace(node.outputs[0], summed)

    outputs[place] = wider = encoder.op("Concat", *parts, axis=2)
    values.name, wider.name, wider.dtype = None, contract.VALUES, ir.DataType.FLOAT
    wider.shape = fed.shape = ir.Shape(["batch", "source", sum(widths)])
    return True


def project_inner_values(graphs: Graphs, job: Job) -> bool:
    """Leaves the output layer whole, for a shortlist to cut down."""
    return project_values(graphs, job, with_head=False)


def _weight(node: ir.Node) -> np.ndarray | None:
    """Returns a linear layer's weight [outputs, inputs], as the run stores it."""
    transpose = input_of(node, 1).producer() if node.op_type == "MatMul" else None
    return array_of(transpose.inputs[0]) if transpose and transpose.op_type == "Transpose" else None


def _columns(editor: Editor, weight: np.ndarray, columns: list[int]) -> ir.Value:
    """ONNX Runtime folds these nodes as it loads, so the bundle stores the weight only once."""
    return editor.op("Gather", editor.op("Transpose", weight), columns)
