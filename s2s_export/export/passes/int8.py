"""Products and tables in int8, at scales that are fixed here and never taken from a batch."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from s2s_export.export.passes.editing import Editor, array_of, constant_input, input_of, replace, tidy
from s2s_export.export.passes.tables import is_lookup

PRODUCT = "com.microsoft.MatMulIntegerToFloat"

_WEIGHT_LEVELS = 63  # with all 127, sums saturate on x86 CPUs that lack VNNI
_TABLE_LEVELS = 127
_SMALLEST_TABLE = 1 << 16
_HIDDEN_STATE_RANGE = (-1.0, 1.0)
_MOST_WIDENING = 1.25

Ranges = dict[str, tuple[float, float]]
"""The lowest and highest value of each activation, by name."""


def weight_products(graph: ir.Graph) -> list[ir.Node]:
    weights = ((node, array_of(node.inputs[1])) for node in graph if node.op_type == "MatMul")
    return [node for node, weight in weights if weight is not None and weight.ndim == 2]


def inner_products(graph: ir.Graph) -> list[ir.Node]:
    """All but the output layer."""
    products = weight_products(graph)
    return [
        it for it in products if "LogSoftmax" not in {user.op_type for user in _with_bias(it)[0].consumers()}
    ]


def share_a_scale(products: list[ir.Node], ranges: Ranges) -> bool:
    """Whether their inputs would lose little by it."""
    bounds = np.array([ranges[str(input_of(product, 0).name)] for product in products])  # [product, 2]
    return bool(np.ptp(bounds) <= _MOST_WIDENING * np.ptp(bounds, axis=1).min())


def _with_bias(product: ir.Node) -> tuple[ir.Value, ir.Value | None]:
    """Its result once any constant bias is added, and that bias."""
    users = product.outputs[0].consumers()
    if len(users) == 1 and users[0].op_type == "Add" and array_of(users[0].inputs[1]) is not None:
        return users[0].outputs[0], users[0].inputs[1]
    return product.outputs[0], None


def quantize(model: ir.Model, ranges: Ranges) -> None:
    model.opset_imports[PRODUCT.rpartition(".")[0]] = 1
    graph = model.graph
    for body in graph.subgraphs():  # a Scan's one product is with the hidden state
        for node in weight_products(body):
            _quantize_product(Editor(body, constants=graph), node, _HIDDEN_STATE_RANGE)
    editor = Editor(graph)
    # Ranges are looked up first, since a product that feeds another takes a new name when it is replaced.
    for node, bounds in [(node, ranges[str(input_of(node, 0).name)]) for node in weight_products(graph)]:
        _quantize_product(editor, node, bounds)
    for node in [node for node in graph if node.op_type == "MatMul" and _is_vector(node.inputs[1])]:
        # Additive attention's vector, which as a product would be padded to 16 columns.
        replace(node.outputs[0], editor.op("ReduceSum", editor.op("Mul", *node.inputs), [-1], keepdims=0))
    for node in [node for node in graph if is_lookup(node)]:
        table = array_of(node.inputs[0])
        if table is not None and table.size >= _SMALLEST_TABLE:
            levels, scales = _by_column(table, _TABLE_LEVELS)
            rows = editor.op("Cast", editor.op("Gather", levels, node.inputs[1]), to=ir.DataType.FLOAT)
            replace(node.outputs[0], editor.op("Mul", rows, scales))
    tidy(model)
    # Products of one value then share its levels.
    common.DeduplicateInitializersPass(size_limit=1)(model)
    common.CommonSubexpressionEliminationPass()(model)


def _is_vector(value: ir.Value | None) -> bool:
    return (array := array_of(value)) is not None and array.ndim == 1


def _quantize_product(editor: Editor, node: ir.Node, bounds: tuple[float, float]) -> None:
    lowest, highest = min(bounds[0], 0), max(bounds[1], 0)
    scale = np.float32(max(highest - lowest, 1e-6) / 255)
    zero = np.uint8(round(-lowest / float(scale)))
    levels, scales = quantize_weight(constant_input(node, 1))
    result, bias = _with_bias(node)
    activations = editor.op("QuantizeLinear", node.inputs[0], scale, zero)
    replace(result, editor.op(PRODUCT, activations, levels, scale, scales, zero, None, bias))


def quantize_weight(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levels [inputs, outputs] int8 and scales [outputs]."""
    return _by_column(weight, _WEIGHT_LEVELS)


def _by_column(matrix: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    scales = (np.maximum(np.abs(matrix).max(axis=0), 1e-12) / levels).astype(np.float32)
    return np.rint(matrix / scales).astype(np.int8), scales
