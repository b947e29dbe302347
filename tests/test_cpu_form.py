"""Graphs that are rearranged for a CPU give what the plain ones give."""

import numpy as np
import onnx_ir as ir
import pytest

from s2s_export import Translator
from s2s_export.bundle.manifest import CPU_GRAPHS, GREEDY_STEP, ONNX_GRAPHS
from s2s_export.export import parity
from s2s_export.export.passes import scan
from s2s_export.export.passes.editing import IR_VERSION, OPSET, Editor, tidy
from s2s_export.export.passes.int8 import share_a_scale
from s2s_export.export.passes.joins import join_summed_products
from s2s_export.export.passes.top_k import SMALLEST_VOCABULARY, rank_by_blocks
from s2s_export.model.run import Run
from s2s_export.runtime import onnx_sessions
from s2s_export.runtime.backend import MASKED
from s2s_export.runtime.cuda import driver
from s2s_export.runtime.onnx_backend import GreedyBackend
from s2s_export.runtime.ort import open_session
from samples import captions


def run_graph(build, rewrite, **feeds):
    inputs = {name: ir.val(name, ir.DataType.from_numpy(array.dtype)) for name, array in feeds.items()}
    graph = ir.Graph(list(inputs.values()), [], nodes=[], name="test", opset_imports={"": OPSET})
    for index, value in enumerate(build(Editor(graph), **inputs)):
        value.name = f"result{index}"
        graph.outputs.append(value)
    rewrite(graph)
    tidy(model := ir.Model(graph, ir_version=IR_VERSION))
    session = open_session(ir.to_proto(model).SerializeToString())
    return session.run(session.output_names, feeds)


@pytest.mark.parametrize("seed", range(12))
def test_blocks_give_the_best_allowed_tokens(seed):
    rng = np.random.default_rng(seed)
    vocabulary = SMALLEST_VOCABULARY + rng.integers(200)
    banned = np.unique([0, 1, *rng.integers(vocabulary, size=seed)])
    bans = np.where(np.isin(np.arange(vocabulary), banned), MASKED, 0).astype(np.float32)
    log_probs = -1 - rng.permutation(6 * vocabulary).reshape(2, 3, -1).astype(np.float32) / 64
    log_probs[..., banned] = 0  # the worst case: each makes its block look the best

    def build(editor, log_probs, count):
        return editor.ops(2, "TopK", editor.op("Add", log_probs, bans), count)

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

    found = run_graph(build, lambda graph: scan.spell_out(graph, *scan.recurrent_layers(graph)), **feeds)
    found[0] *= (np.arange(9)[:, None] < feeds["lengths"])[:, None, :, None]
    for spelled, fused in zip(found, run_graph(build, lambda _: None, **feeds), strict=True):
        np.testing.assert_allclose(spelled, fused, atol=1e-5)


@pytest.mark.parametrize(("reach", "products"), [(1.1, 1), (4, 2)])
def test_summed_products_are_joined_only_at_like_ranges(reach, products):
    rng = np.random.default_rng(0)
    left, right, bias, *weights = rng.uniform(-1, 1, (5, 8, 8)).astype(np.float32)

    def build(editor, left, right):
        first, second = map(editor.op, ["MatMul"] * 2, (left, right), weights, strict=True)
        return [editor.op("Add", editor.op("Add", left, first), editor.op("Add", second, bias))]

    def rewrite(graph):
        ranges = {"left": (-1, 1), "right": (-reach, reach)}
        assert join_summed_products(graph, lambda found: share_a_scale(found, ranges)) == (products == 1)
        tidy(ir.Model(graph, ir_version=IR_VERSION))
        assert sum(node.op_type == "MatMul" for node in graph) == products

    [found] = run_graph(build, rewrite, left=left, right=right)
    np.testing.assert_allclose(found, left + left @ weights[0] + right @ weights[1] + bias, atol=1e-5)


def test_only_a_batch_opens_the_graphs_for_batches(monkeypatch):
    opened, open_it = [], onnx_sessions.open_session
    monkeypatch.setattr(
        onnx_sessions, "open_session", lambda path, **rest: opened.append(path.name) or open_it(path, **rest)
    )
    translator, lines = Translator(device="cpu", exact=True, threads=2), captions(60)
    alone = [translator.translate(line).text for line in lines]
    assert opened == ["encoder.onnx", "decoder.cpu.onnx"]
    assert [found.text for found in translator.translate_batch(lines)] == alone
    assert opened[2:] == ["encoder.cpu.onnx"]
    translator.translate_batch(lines, beam_size=1)
    assert opened[3:] == [GREEDY_STEP]


@pytest.mark.parametrize("form", ["fast", "exact"])
@pytest.mark.parametrize(
    "options", [{}, {"min_length": 9, "attention": True}, {"top_k": 3, "seed": 1}], ids=str
)
def test_the_greedy_step_gives_what_the_general_one_gives(request, monkeypatch, form, options):
    translator, lines = request.getfixturevalue(form), captions(40)
    steps, run_step = [], GreedyBackend.run_step
    monkeypatch.setattr(GreedyBackend, "run_step", lambda *given: steps.append(1) or run_step(*given))

    def results():
        found = translator.translate_batch(lines, beam_size=1, **options)
        return found + translator.score(lines, [each.text for each in found])

    found, taken = results(), len(steps)
    monkeypatch.setattr(onnx_sessions, "FEWEST_LINES_FOR_A_BATCH", 99)
    for ours, general in zip(found, results(), strict=True):
        assert ours.tokens == general.tokens
        np.testing.assert_allclose(ours.log_probs, general.log_probs, atol=1e-4)
        np.testing.assert_allclose(ours.attention or 0, general.attention or 0, atol=1e-4)
    assert 0 < taken == len(steps)


@pytest.mark.parametrize("device", ["cpu", "auto"])
@pytest.mark.parametrize(
    ("graph", "row"),
    [
        *((name, "onnx plain") for name in ONNX_GRAPHS),
        *((name, "onnx") for name in (*CPU_GRAPHS, GREEDY_STEP)),
    ],
)
def test_parity_runs_each_graph_on_however_few_lines(exact, shipped_run, monkeypatch, graph, row, device):
    class Spoiled:
        def __init__(self, session):
            self.session, self.output_names = session, session.output_names
            self.get_inputs = session.get_inputs

        def run(self, wanted, feeds):
            state, *others = self.session.run(wanted, feeds)
            return [state * np.float32(1.01), *others]

    def open_spoiled(path, *rest, **settings):
        session = open_session(path, *rest, **settings)
        return Spoiled(session) if path.name == graph else session

    monkeypatch.setattr(driver, "gpu_count", lambda: 0)
    monkeypatch.setattr(onnx_sessions, "open_session", open_spoiled)
    results = parity.check_parity(exact.bundle, Run.open(shipped_run), captions(2), device)
    assert {result.backend for result in results if result.fails} == {row}
