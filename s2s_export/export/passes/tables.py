"""A product of an embedding and a weight becomes a lookup in a table of such products."""

import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, constants_of, input_of, replace

_MOST_TABLE_ELEMENTS = 1 << 24


def look_up_products(graph: ir.Graph) -> None:
    """Moves each row-wise operation on a lookup to its table, where it is a constant."""
    editor = Editor(graph)
    constants = constants_of(graph)
    for node in list(graph):
        if node.op_type not in ("Mul", "MatMul", "Add") or node.inputs[1] not in constants:
            continue
        lookup = input_of(node, 0).producer()
        if lookup is None or not is_lookup(lookup) or lookup.inputs[0] not in constants:
            continue
        old_table, operand = input_of(lookup, 0), input_of(node, 1)
        assert old_table.shape is not None and operand.shape is not None
        rows, width = old_table.shape.numpy()
        width = operand.shape.numpy()[1] if node.op_type == "MatMul" else width
        if rows * width <= _MOST_TABLE_ELEMENTS:
            table = editor.op(node.op_type, old_table, operand)
            table.shape = ir.Shape([rows, width])
            constants.add(table)
            replace(node.outputs[0], editor.op("Gather", table, lookup.inputs[1]))


def is_lookup(node: ir.Node) -> bool:
    shape = input_of(node, 0).shape if node.op_type == "Gather" else None
    return shape is not None and len(shape) == 2 and node.attributes.get_int("axis", 0) == 0
