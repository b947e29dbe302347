"""Rewrites a sum of matrix multiplications as one multiplication of their concatenated inputs."""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import onnx_ir as ir

from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import (
    Editor,
    constant_input,
    input_of,
    is_constant,
    is_weight_matmul,
    made_by,
    nodes_of,
    producer_of,
    replace,
)
from s2s_export.export.passes.parents import state_parts
from s2s_export.export.quantization.calibration import RANGE

_MAX_RANGE_GROWTH = 1.25
_MAX_MIXED_WIDTH = 512


def join_summed_matmuls(graphs: Graphs, job: Job) -> bool:
    """Needs calibrated graphs. The biases of a sum move to its other terms, if it has any."""
    op, parts, changed = Editor(graphs.step.graph).op, state_parts(graphs.step), False
    for total in [node.outputs[0] for node in nodes_of(graphs.step.graph, "Add")]:
        if is_constant(total) or _is_partial_sum(total):
            continue
        terms = list(_terms(producer_of(total)))
        matmuls = [
            producer_of(it) for it in terms if _is_partial_sum(it) and is_weight_matmul(producer_of(it))
        ]
        if len(matmuls) > 1 and _suit_joining(matmuls, parts):
            inputs, weights = zip(*(matmul.inputs for matmul in matmuls), strict=True)
            joined = op("MatMul", op("Concat", *inputs, axis=-1), op("Concat", *weights, axis=0))
            rest = sorted((it for it in terms if it.producer() not in matmuls), key=is_constant)
            replace(total, op("Add", joined, reduce(partial(op, "Add"), rest)) if rest else joined)
            changed = True
    return changed


def _suit_joining(matmuls: list[ir.Node], state: list[ir.Value]) -> bool:
    """Joined inputs share one int8 scale, and state joined with new values is multiplied for every row."""
    ranges = np.array([matmul.meta[RANGE] for matmul in matmuls])  # [matmul, 2]
    mixed = len({matmul.inputs[0] in state for matmul in matmuls}) > 1
    too_wide = mixed and sum(len(constant_input(matmul, 1)) for matmul in matmuls) > _MAX_MIXED_WIDTH
    return not too_wide and bool(np.ptp(ranges) <= _MAX_RANGE_GROWTH * np.ptp(ranges, axis=1).min())


def _terms(adding: ir.Node) -> Iterator[ir.Value]:
    for term in (input_of(adding, 0), input_of(adding, 1)):
        if made_by(term, "Add") and _is_partial_sum(term):
            yield from _terms(producer_of(term))
        else:
            yield term


def _is_partial_sum(value: ir.Value) -> bool:
    is_inner = value.producer() is not None and not value.is_graph_output() and not is_constant(value)
    return is_inner and [use.node.op_type for use in value.uses()] == ["Add"]
