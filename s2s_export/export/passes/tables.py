"""Precomputes operations on an embedding for every token, so that they become one lookup in a table."""

import math
from typing import Any

import onnx_ir as ir
import onnxscript.optimizer
from onnx_ir.passes import common
from onnxscript.rewriter import pattern

from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import input_of, is_constant, tidy


def look_up_matmuls(graphs: Graphs, job: Job) -> bool:
    """Rewrites Op(Gather(table, ids), constant) as Gather(Op(table, constant), ids), if Op is row-wise."""
    rules = pattern.RewriteRuleSet([_rule(it, job.config.max_table) for it in ("Mul", "MatMul", "Add")])
    return sum(rules.apply_to_model(common.ShapeInferencePass()(model).model) for model in graphs) > 0


def fold_into_tables(graphs: Graphs, job: Job) -> bool:
    """Computes all constants now and not at load, so that quantization sees plain matrices and tables."""

    def fold() -> None:
        for model in graphs:
            onnxscript.optimizer.fold_constants(model, should_fold=lambda _: True, output_size_limit=1 << 40)
            tidy(model)

    fold()
    if look_up_matmuls.__name__ not in job.config.skip and look_up_matmuls(graphs, job):
        fold()
    return True


def is_lookup(node: ir.Node) -> bool:
    shape = input_of(node, 0).shape if node.op_type == "Gather" else None
    return shape is not None and len(shape) == 2 and node.attributes.get_int("axis", 0) == 0


def _rule(op_type: str, max_table: int) -> pattern.RewriteRule:
    def shape_after(table: Any, operand: Any) -> tuple[int, int]:
        return table.shape[0], (operand if op_type == "MatMul" else table).shape[1]

    def found(op: Any, table: Any, ids: Any, operand: Any) -> Any:
        return getattr(op, op_type)(op.Gather(table, ids, _outputs=["rows"]), operand)

    def applies(_: Any, table: Any, operand: Any, rows: Any, **__: Any) -> bool:
        constant = is_lookup(rows.producer()) and is_constant(table) and is_constant(operand)
        return constant and math.prod(shape_after(table, operand)) <= max_table

    def replacement(op: Any, table: Any, ids: Any, operand: Any, **_: Any) -> Any:
        wider = getattr(op, op_type)(table, operand)
        wider.shape = ir.Shape(shape_after(table, operand))
        return op.Gather(wider, ids)

    return pattern.RewriteRule(found, replacement, applies, remove_nodes=False)
