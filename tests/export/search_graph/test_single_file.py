"""One ONNX file with the search in it, from Python and from JavaScript."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from s2s_export import DecodeOptions, Translator
from s2s_export.bundle.spec import LengthCap
from s2s_export.export.search_graph.whole_search import whole_search
from s2s_export.export.serialize import self_contained
from s2s_export.export.trace import trace_graphs
from s2s_export.model.graphs import graph_modules
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.protocol import token_counts
from s2s_export.runtime.backends.session import open_session
from s2s_export.runtime.search.beam_search import search
from s2s_export.text.tokenizers import PAD
from samples import ROOT, captions, number_pairs, set_options, write_pairs

EXAMPLE = ROOT / "examples" / "javascript"


@pytest.fixture(scope="module")
def graphs(numbers):
    run = Run.open(numbers / "run")
    model = run.best_model()
    return trace_graphs(*graph_modules(model, run.spec.banned_ids))


@pytest.mark.parametrize(
    ("beam_size", "penalty", "cap"),
    [(1, 1.0, LengthCap(0.6, 1)), (4, 0.6, LengthCap(0.6, 1)), (20, 1.0, LengthCap(2, 5))],
)
def test_it_gives_the_runtime_s_whole_n_best_list(numbers, graphs, beam_size, penalty, cap):
    runtime = Translator(numbers / "bundle", device="cpu", exact=True)
    options = DecodeOptions(beam_size=beam_size, n_best=beam_size, length_penalty=penalty)
    session = open_session(
        self_contained(whole_search(graphs, token_counts(runtime.bundle).allowed, cap, options))
    )
    for source in runtime.pipeline.encode([line for line, _ in number_pairs(20, seed=1)]):
        [expected] = search(runtime.pipeline.backend, [source], [cap.for_source(len(source))], options)
        ids, lengths, scores = session.run(["ids", "lengths", "scores"], {"source": np.array([source])})
        assert [row[:length].tolist() for row, length in zip(ids, lengths, strict=True)] == [
            h.ids for h in expected
        ]
        assert (ids != PAD).sum(1).tolist() == lengths.tolist()
        np.testing.assert_allclose(scores, [h.score for h in expected], atol=1e-4)


def test_it_stops_early_as_the_runtime_does(exact, shipped_run):
    run, cap = Run.open(shipped_run), exact.bundle.spec.length_cap
    model, options = run.best_model(), DecodeOptions(stop_early=True, length_penalty=2)
    graphs = trace_graphs(*graph_modules(model, run.spec.banned_ids))
    session = open_session(self_contained(whole_search(graphs, token_counts(run).allowed, cap, options)))
    sources = exact.pipeline.encode(captions(30))
    early, late = (
        [best.ids for [best] in exact.pipeline.decode(sources, options.changed({"stop_early": stops}))]
        for stops in (True, False)
    )
    found = (session.run(["ids", "lengths"], {"source": np.array([source])}) for source in sources)
    assert [ids[0, : lengths[0]].tolist() for ids, lengths in found] == early != late


def test_the_command_writes_one_standard_file_with_its_vocabularies(s2s, refused, numbers, tmp_path):
    arguments = ["export", numbers / "run", "--single-file", "--out", tmp_path / "model.onnx"]
    assert s2s(*arguments)[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    onnx.checker.check_model(model := onnx.load(tmp_path / "model.onnx"), full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(metadata["target_tokens"]) == Run.open(numbers / "run").target.tokens
    assert "--overwrite" in refused(*arguments)
    assert "need --single-file" in refused(
        "export", numbers / "run", "--out", tmp_path / "b", "--beam-size", 2
    )


@pytest.mark.slow
@pytest.mark.skipif(
    not (shutil.which("node") and (EXAMPLE / "node_modules").is_dir()),
    reason="needs npm install in examples/javascript",
)
def test_javascript_gives_the_runtime_s_text(s2s, tmp_path):
    pairs, run = write_pairs(tmp_path / "pairs.tsv", number_pairs(400)), tmp_path / "run"
    small = set_options(
        model={"encoder_size": 24, "encoder_layers": 1, "decoder_size": 48}, training={"epochs": 8}
    )
    assert s2s("train", "--pairs", pairs, "--recipe", "g2p", *small, "--out", run)[0] == 0
    assert s2s("export", run, "--single-file", "--out", tmp_path / "model.onnx")[0] == 0
    lines = [*(line for line, _ in number_pairs(20, seed=1)), "", "zwölf 🙂"]
    opened = Run.open(run)
    expected = [found.text for found in opened.pipeline(opened.best_model()).translate(lines)]
    assert len(set(expected)) > 10
    output = subprocess.check_output(
        ["node", EXAMPLE / "translate.mjs", tmp_path / "model.onnx", *lines], text=True
    )
    assert output.splitlines() == expected
