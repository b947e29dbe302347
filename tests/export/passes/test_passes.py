"""Each pass keeps a small graph's results."""

import numpy as np
import onnx_ir as ir
import pytest

from s2s_export.bundle.contract import MASKED
from s2s_export.export.config import ExportConfig, Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes import joins
from s2s_export.export.passes.editing import IR_VERSION, OPSET, Editor, is_constant, nodes_of, tidy
from s2s_export.export.passes.joins import join_summed_matmuls
from s2s_export.export.passes.scan import unroll_large_layers
from s2s_export.export.passes.tables import look_up_matmuls
from s2s_export.export.passes.top_k import rank_by_blocks
from s2s_export.export.quantization.calibration import RANGE
from s2s_export.runtime.backends.session import open_session


def run_graph(build, rewrite, **feeds):
    inputs = {name: ir.val(name, ir.DataType.from_numpy(array.dtype)) for name, array in feeds.items()}
    graph = ir.Graph(list(inputs.values()), [], nodes=[], name="test", opset_imports={"": OPSET})
    for index, value in enumerate(build(Editor(graph), **inputs)):
        value.name = f"result{index}"
        graph.outputs.append(value)
    model = ir.Model(graph, ir_version=IR_VERSION)
    rewrite(Graphs(model, model), Job(None, None, ExportConfig(min_scan_size=1)))
    tidy(model)
    session = open_session(ir.to_proto(model).SerializeToString())
    return session.run(session.output_names, feeds)


@pytest.mark.parametrize("seed", range(12))
def test_blocks_give_the_best_allowed_tokens(seed):
    rng = np.random.default_rng(seed)
    vocabulary = ExportConfig.min_vocabulary + rng.integers(200)
    banned = np.unique([0, 1, *rng.integers(vocabulary, size=seed)])
    bans = np.where(np.isin(np.arange(vocabulary), banned), MASKED, 0).astype(np.float32)
    log_probs = -1 - rng.permutation(6 * vocabulary).reshape(2, 3, -1).astype(np.float32) / 64
    log_probs[..., banned] = 0  # the worst case: each makes its block look the best

    def build(editor, log_probs, count):
        return editor.ops(
            2, "TopK", editor.op("Add", editor.op("Identity", editor.op("Identity", log_probs)), bans), count
        )

    for count in (1, 5, 70, vocabulary - len(banned)):
        best, tokens = run_graph(build, rank_by_blocks, log_probs=log_probs, count=np.array([count]))
        np.testing.assert_array_equal(tokens, np.argsort(-(log_probs + bans))[..., :count])
        np.testing.assert_array_equal(best, np.take_along_axis(log_probs, tokens, 2))


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize(("cell", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_a_scan_gives_the_fused_layers_results_whatever_the_padding_holds(cell, gates, directions):
    rng, size = np.random.default_rng(0), 6
    shapes = [(directions, gates * size, 5), (directions, gates * size, size), (directions, 2 * gates * size)]
    weights = [rng.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]
    settings = {"hidden_size": size, "direction": ["forward", "bidirectional"][directions - 1]}
    settings |= {"linear_before_reset": 1} if cell == "GRU" else {}
    feeds = {"inputs": rng.normal(size=(9, 4, 5)).astype(np.float32), "lengths": np.int32([4, 9, 1, 8])}

    def build(editor, inputs, lengths):
        return editor.ops(gates - 1, cell, inputs, *weights, lengths, **settings)

    found = run_graph(build, unroll_large_layers, **feeds)
    found[0] *= (np.arange(9)[:, None] < feeds["lengths"])[:, None, :, None]
    for unrolled, fused in zip(found, run_graph(build, lambda *_: None, **feeds), strict=True):
        np.testing.assert_allclose(unrolled, fused, atol=1e-5)


@pytest.mark.parametrize(("reach", "matmuls"), [(1.1, 1), (4, 2)])
def test_summed_matmuls_are_joined_only_at_like_ranges(monkeypatch, reach, matmuls):
    rng = np.random.default_rng(0)
    left, right, bias, *weights = rng.uniform(-1, 1, (5, 8, 8)).astype(np.float32)

    def build(editor, left, right):
        first, second = map(editor.op, ["MatMul"] * 2, (left, right), weights, strict=True)
        return [editor.op("Add", editor.op("Add", left, first), editor.op("Add", second, bias))]

    def rewrite(graphs, job):
        for matmul, bound in zip(nodes_of(graphs.step.graph, "MatMul"), (1, reach), strict=True):
            matmul.meta[RANGE] = -bound, bound
        assert join_summed_matmuls(graphs, job) == (matmuls == 1)
        tidy(graphs.step)
        assert len(nodes_of(graphs.step.graph, "MatMul")) == matmuls

    monkeypatch.setattr(joins, "state_parts", lambda _: [])
    [found] = run_graph(build, rewrite, left=left, right=right)
    np.testing.assert_allclose(found, left + left @ weights[0] + right @ weights[1] + bias, atol=1e-5)


@pytest.mark.parametrize(
    ("max_table", "operators"), [(9 * 6, ["Gather"]), (9 * 4, ["Gather", "MatMul", "Add"])]
)
def test_operations_on_an_embedding_move_into_its_table_if_that_fits(max_table, operators):
    rng, ids = np.random.default_rng(0), np.array([[8, 0, 3]])
    table, weight, bias = (rng.normal(size=shape).astype(np.float32) for shape in [(9, 4), (4, 6), 6])

    def build(editor, ids):
        scaled = editor.op("Mul", editor.op("Gather", table, ids), np.float32(3))
        return [editor.op("Add", editor.op("MatMul", scaled, weight), bias)]

    def rewrite(graphs, _):
        tidy(graphs.step)
        assert look_up_matmuls(graphs, Job(None, None, ExportConfig(max_table=max_table)))
        tidy(graphs.step)
        assert [node.op_type for node in graphs.step.graph if not is_constant(node.outputs[0])] == operators

    [found] = run_graph(build, rewrite, ids=ids)
    np.testing.assert_allclose(found, 3 * table[ids] @ weight + bias, atol=1e-5)
