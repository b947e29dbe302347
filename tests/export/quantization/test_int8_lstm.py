"""ONNX Runtime's int8 LSTM would scale by the batch. With its scales pinned, it must not."""

import numpy as np
import onnx_ir as ir
import pytest

from s2s_export.export.config import ExportConfig, Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import IR_VERSION, OPSET, Editor, tidy
from s2s_export.export.quantization.calibration import RANGE
from s2s_export.export.quantization.int8_lstm import quantize_lstms
from s2s_export.runtime.backends.session import open_session

SIZE, WIDTH = ExportConfig.min_int8_lstm_size, 10


def layer(directions, int8):
    rng = np.random.default_rng(0)
    inputs, lengths = ir.val("inputs", ir.DataType.FLOAT), ir.val("lengths", ir.DataType.INT32)
    graph = ir.Graph([inputs, lengths], [], nodes=[], name="lstm", opset_imports={"": OPSET})
    shapes = [(directions, 4 * SIZE, WIDTH), (directions, 4 * SIZE, SIZE), (directions, 8 * SIZE)]
    weights = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    direction = ["forward", "bidirectional"][directions - 1]
    outputs = Editor(graph).ops(3, "LSTM", inputs, *weights, lengths, hidden_size=SIZE, direction=direction)
    for value in outputs:
        value.dtype = ir.DataType.FLOAT
        graph.outputs.append(value)
    model = ir.Model(graph, ir_version=IR_VERSION)
    if int8:
        graph[0].meta[RANGE] = -2, 3
        quantize_lstms(Graphs(model, model), Job(None, None, ExportConfig()))
    tidy(model)
    assert int8 == any(node.op_type == "DynamicQuantizeLSTM" for node in graph)
    session = open_session(ir.to_proto(model).SerializeToString())
    return lambda inputs, lengths: session.run(
        session.output_names, {"inputs": inputs, "lengths": np.array(lengths, np.int32)}
    )


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_line_is_the_same_beside_any_neighbours_and_near_its_float_result(directions, seed):
    rng, int8 = np.random.default_rng(seed), layer(directions, int8=True)
    lengths = [rng.integers(1, 300), 300, 1]
    inputs = (rng.uniform(-1, 1, (300, 3, WIDTH)) * [[1], [100], [0.01]]).astype(np.float32)
    line = inputs[: lengths[0], :1].copy()
    exact = layer(directions, int8=False)(line, lengths[:1])
    (outputs, *finals), alone = int8(inputs, lengths), int8(line, lengths[:1])
    for among, by_itself, wanted in zip([outputs[: lengths[0]], *finals], alone, exact, strict=True):
        np.testing.assert_array_equal(among[..., :1, :], by_itself)
        np.testing.assert_allclose(by_itself, wanted, atol=0.03)
