"""Products that are added, as one product of their inputs side by side."""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, constants_of, input_of, made_by, producer_of, replace


def join_summed_products(graph: ir.Graph, suits: Callable[[list[ir.Node]], bool]) -> bool:
    """`suits` says whether to join the products of one sum. Its biases move to its other terms, if any."""
    constants, op, changed = constants_of(graph), Editor(graph).op, False
    for total in [node.outputs[0] for node in graph if node.op_type == "Add"]:
        if total in constants or _is_partial_sum(total):
            continue
        terms = list(_terms(producer_of(total), constants))
        products = [producer_of(term) for term in terms if _is_own_product(term, constants)]
        if len(products) > 1 and suits(products):
            inputs, weights = zip(*(product.inputs for product in products), strict=True)
            joined = op("MatMul", op("Concat", *inputs, axis=-1), op("Concat", *weights, axis=0))
            rest = sorted((it for it in terms if it.producer() not in products), key=constants.__contains__)
            replace(total, op("Add", joined, reduce(partial(op, "Add"), rest)) if rest else joined)
            changed = True
    return changed


def _terms(adding: ir.Node, constants: set[ir.Value]) -> Iterator[ir.Value]:
    for term in (input_of(adding, 0), input_of(adding, 1)):
        if term not in constants and made_by(term, "Add") and _is_partial_sum(term):
            yield from _terms(producer_of(term), constants)
        else:
            yield term


def _is_partial_sum(value: ir.Value) -> bool:
    return [use.node.op_type for use in value.uses()] == ["Add"] and not value.is_graph_output()


def _is_own_product(term: ir.Value, constants: set[ir.Value]) -> bool:
    """With a weight, and read by this sum alone."""
    is_product = term not in constants and made_by(term, "MatMul")
    return is_product and _is_partial_sum(term) and producer_of(term).inputs[1] in constants
