"""Quantizes matrix multiplications and tables to int8, at fixed scales that never depend on a batch."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript.rewriter import pattern

from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import (
    Editor,
    array_of,
    constant_input,
    is_constant,
    is_weight_matmul,
    replace,
    tidy,
)
from s2s_export.export.passes.tables import is_lookup
from s2s_export.export.quantization.calibration import RANGE

INT8_MATMUL = "com.microsoft.MatMulIntegerToFloat"

_WEIGHT_LEVELS = 63  # with all 127, sums saturate on x86 CPUs that lack VNNI
_TABLE_LEVELS = 127


def quantize_weight(matrix: np.ndarray, levels: int = _WEIGHT_LEVELS) -> tuple[np.ndarray, np.ndarray]:
    """Returns int8 values [inputs, outputs] and their scales [outputs]."""
    scales = (np.maximum(np.abs(matrix).max(axis=0), 1e-12) / levels).astype(np.float32)
    return np.rint(matrix / scales).astype(np.int8), scales


def quantize_matmuls(graphs: Graphs, job: Job) -> bool:
    for model in graphs:
        model.opset_imports["com.microsoft"] = 1
        for graph in [*model.graph.subgraphs(), model.graph]:
            for node in list(filter(is_weight_matmul, graph)):
                # The only MatMul in a Scan reads the hidden state, which lies in [-1, 1].
                bounds = node.meta[RANGE] if graph is model.graph else (-1, 1)
                _quantize_matmul(Editor(graph, constants=model.graph), node, *bounds)
        tidy(model)
        # Multiplications of the same input then share one QuantizeLinear.
        common.DeduplicateInitializersPass(size_limit=1)(model)
        common.CommonSubexpressionEliminationPass()(model)
    return True


def _quantize_matmul(editor: Editor, node: ir.Node, lowest: float, highest: float) -> None:
    scale = np.float32(max(highest - lowest, 1e-6) / 255)
    zero = np.uint8(round(-lowest / float(scale)))
    weight, scales = quantize_weight(constant_input(node, 1))
    result, bias, users = node.outputs[0], None, node.outputs[0].consumers()
    if len(users) == 1 and users[0].op_type == "Add" and is_constant(users[0].inputs[1]):
        result, bias = users[0].outputs[0], users[0].inputs[1]
    activations = editor.op("QuantizeLinear", node.inputs[0], scale, zero)
    replace(result, editor.op(INT8_MATMUL, activations, weight, scale, scales, zero, None, bias))


def replace_vector_matmuls(graphs: Graphs, job: Job) -> bool:
    """Additive attention multiplies by a vector, which MatMul would pad to 16 columns."""
    rule = pattern.RewriteRule(
        lambda op, rows, vector: op.MatMul(rows, vector),
        lambda op, rows, vector: op.ReduceSum(op.Mul(rows, vector), op.Constant(value_ints=[-1]), keepdims=0),
        lambda _, vector, **__: is_constant(vector) and len(vector.shape) == 1,
    )
    return bool(rule.apply_to_model(graphs.step))


def quantize_tables(graphs: Graphs, job: Job) -> bool:
    lookups = [(model, node) for model in graphs for node in model.graph if is_lookup(node)]
    changed = False
    for model, node in lookups:
        if (table := array_of(node.inputs[0])) is not None and table.size >= job.config.min_int8_table:
            op, (values, scales), changed = (
                Editor(model.graph).op,
                quantize_weight(table, _TABLE_LEVELS),
                True,
            )
            rows = op("Cast", op("Gather", values, node.inputs[1]), to=ir.DataType.FLOAT)
            replace(node.outputs[0], op("Mul", rows, scales))
    return changed
