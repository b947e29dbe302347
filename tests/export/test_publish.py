import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
import torch
from msgspec.structs import replace

from cuda_kernels import assert_fit_for_cuda
from s2s_export import DecodeOptions, Translator, api
from s2s_export.bundle.folder import Bundle
from s2s_export.export import publish, table
from s2s_export.export.passes.editing import Editor
from s2s_export.export.passes.head import find_head
from s2s_export.export.quantization import int8
from s2s_export.export.quantization.int8 import quantize_weight
from s2s_export.model.graphs import graph_modules
from s2s_export.run.folder import RUN_FORMAT, Run
from s2s_export.run.tensors import load_tensors
from s2s_export.runtime.backends.protocol import pad
from s2s_export.runtime.search.beam_search import search
from s2s_training.datasets.numbers import load as load_numbers
from samples import captions, write_pairs

backends = pytest.mark.parametrize("backend", ["onnx", "torchscript"])


@pytest.fixture(scope="module")
def run(numbers):
    return Run.open(numbers / "run")


def test_numbers_gets_unseen_lines_right(numbers):
    corpus = load_numbers()
    assert not {target for _, target in corpus.test} & {target for _, target in corpus.train}
    outputs = Translator(numbers / "bundle").translate_batch(source for source, _ in corpus.test)
    assert (
        np.mean([out.text == target for out, (_, target) in zip(outputs, corpus.test, strict=True)]) >= 0.95
    )


@backends
@pytest.mark.parametrize("lengths", [[1], [200], [2, 7, 1], [3, 1, 200, 5, 5, 2, 9, 1, 4, 6, 8]], ids=str)
@pytest.mark.parametrize("beam_size", [1, 4])
def test_one_export_serves_every_shape_as_pytorch_does_each_line_alone(
    numbers, run, backend, lengths, beam_size
):
    rng, options = np.random.default_rng(0), DecodeOptions(beam_size=beam_size)
    sources = [rng.integers(4, len(run.source), length).tolist() for length in lengths]
    graphs = Translator(numbers / "bundle", device="cpu", exact=True, backend=backend).pipeline.backend
    eager = run.pipeline(run.best_model()).backend
    for source, [found] in zip(sources, search(graphs, sources, [12] * len(sources), options), strict=True):
        [[expected]] = search(eager, [source], [12], options)
        assert found.ids == expected.ids
        np.testing.assert_allclose(found.log_probs, expected.log_probs, atol=1e-4)


def test_each_exact_score_equals_its_forced_score(exact, shipped_run):
    model = Run.open(shipped_run).best_model()
    sources = exact.pipeline.encode(captions(8))
    for source, hypotheses in zip(
        sources, exact.pipeline.decode(sources, DecodeOptions(n_best=5)), strict=True
    ):
        assert len(hypotheses) == 5
        for hypothesis in hypotheses:
            forced = model.forced_log_probs(
                *map(torch.from_numpy, (*pad([source]), pad([hypothesis.ids])[0]))
            )
            assert hypothesis.score == pytest.approx(forced.mean().item(), abs=1e-4)


@backends
def test_a_beam_wider_than_the_vocabulary(numbers, run, backend):
    translator = Translator(numbers / "bundle", backend=backend)
    best = translator.translate("four hundred and twelve", beam_size=40, n_best=40)
    assert len(run.target) < 40
    assert best.text == "412"
    texts = [translation.text for translation in best.alternatives]
    assert len(set(texts)) == 39
    assert all(text.isdigit() or not text for text in texts)


def test_a_bundle_that_fails_parity_is_not_published(s2s, numbers, tmp_path, monkeypatch):
    def wrong_modules(*arguments):
        encoder, step = graph_modules(*arguments)
        step.weight = step.weight * 1.01
        return encoder, step

    monkeypatch.setattr(publish, "graph_modules", wrong_modules)
    old = shutil.copytree(numbers / "bundle", tmp_path / "bundle")
    status, _, errors = s2s("export", numbers / "run", "--out", old, "--format", "torchscript", "--overwrite")
    assert status == 1
    assert "differs from PyTorch" in errors
    assert list(tmp_path.iterdir()) == [old]
    assert Bundle(old).manifest.formats == ["onnx", "torchscript"]


def test_a_costly_int8_variant_is_not_the_default(s2s, numbers, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "quantize_weight", lambda matrix, *_: quantize_weight(matrix * 0))
    folder = shutil.copytree(numbers / "run", tmp_path / "run")
    record = RUN_FORMAT.read(folder)
    RUN_FORMAT.write(folder, replace(record, spec=replace(record.spec, metric="bleu")))  # always 0
    assert s2s("export", tmp_path / "run", "--out", tmp_path / "bundle", "--format", "onnx")[0] == 0
    assert not list((tmp_path / "bundle").glob("*int8*"))
    translator = Translator(tmp_path / "bundle", device="cpu")
    assert translator.bundle.manifest.quality["int8"].variant_figure > 50
    assert translator.exact
    assert translator.translate("ninety one").text == "91"


def test_the_float_graphs_are_standard_onnx_over_one_weights_file(numbers):
    for name in ("encoder.onnx", "decoder.onnx"):
        onnx.checker.check_model(numbers / "bundle" / name, full_check=True)
        model = onnx.load(numbers / "bundle" / name, load_external_data=False)
        assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (9, [("", 18)])
        places = {e.value for t in model.graph.initializer for e in t.external_data if e.key == "location"}
        assert places == {"weights.safetensors"}


def test_a_bundle_holds_no_corpus_text_and_no_local_path(numbers, run):
    secrets = [max(run.validation(), key=len), str(numbers), publish.__file__.rpartition("s2s_export")[0]]
    for path in (numbers / "bundle").iterdir():
        content = path.read_bytes()
        if path.suffix == ".pt":
            with zipfile.ZipFile(path) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        assert [secret for secret in secrets if secret.encode() in content] == [], path.name


def test_a_rebuilt_run_has_the_same_weights(s2s, numbers, tmp_path):
    assert s2s("import", numbers / "bundle", "--out", tmp_path / "run")[0] == 0
    original, rebuilt = (
        load_tensors(folder / "run" / "weights.safetensors") for folder in (numbers, tmp_path)
    )
    torch.testing.assert_close(rebuilt, original, rtol=0, atol=0)


def test_the_shipped_bundle_verifies_against_its_rebuilt_run(s2s, fast, shipped_run, tmp_path):
    (tmp_path / "lines").write_text("\n".join(captions(30)), "utf-8")
    assert s2s("verify", fast.bundle.folder, shipped_run)[0] == 0
    assert s2s("verify", fast.bundle.folder, shipped_run, "-i", tmp_path / "lines")[0] == 0


def test_the_shipped_bundle_exports_again_with_its_shortlist(s2s, fast, tmp_path):
    lines = captions(60)
    outputs = [translation.text for translation in fast.translate_batch(lines)]
    valid = write_pairs(tmp_path / "valid.tsv", zip(lines, outputs, strict=True))
    assert s2s("import", fast.bundle.folder, "--valid-pairs", valid, "--out", tmp_path / "run")[0] == 0
    lenient = api.ExportConfig(max_bleu_cost=10)  # so that the first shortlist is the one judged below
    api.export(tmp_path / "run", out=tmp_path / "bundle", config=lenient)
    manifest = json.loads((tmp_path / "bundle" / "manifest.json").read_text())
    assert manifest["quality"]["int8"]["variant_figure"] > 90
    assert manifest["quality"]["int8"]["shortlist"]["common"] == 384
    assert "Non-commercial" in manifest["spec"]["provenance"]["terms"]
    assert (
        Translator(tmp_path / "bundle", backend="torchscript")
        .translate("Ein Hund rennt.")
        .text.startswith("A dog")
    )


def test_a_costly_fp16_variant_is_left_out(s2s, numbers, tmp_path, monkeypatch):
    def spoil(graphs, job):
        head = find_head(graphs.step)
        head.log_softmax.replace_input_with(
            0, Editor(graphs.step.graph).op("Neg", head.log_softmax.inputs[0])
        )

    monkeypatch.setattr(table, "FP16", [spoil])
    assert s2s("export", numbers / "run", "--out", tmp_path / "bundle", "--format", "onnx")[0] == 0
    manifest = Bundle(tmp_path / "bundle").manifest
    assert {name: report.passed for name, report in manifest.quality.items()} == {"int8": True, "fp16": False}
    assert not list((tmp_path / "bundle").glob("*fp16*"))


def test_the_shipped_graphs_are_fit_for_cuda(fast):
    assert fast.bundle.manifest.variant("onnx", "cuda", exact=False)[0].precision == "fp16"
    assert_fit_for_cuda(fast.bundle.folder)


@backends
def test_given_pairs_score_as_in_pytorch(numbers, run, backend):
    sources, targets = ["twelve", "nine thousand and one", "six", "ten"], ["12", "9001", "", "1x"]
    model = run.best_model()
    scored = Translator(numbers / "bundle", backend=backend, device="cpu").score(sources, targets)
    for found, source, target in zip(
        scored, run.source.encode(sources), run.target.encode(targets), strict=True
    ):
        forced = model.forced_log_probs(*map(torch.from_numpy, (*pad([source]), pad([[*target, 3]])[0])))
        np.testing.assert_allclose(found.log_probs, forced[0].detach(), rtol=0, atol=1e-4)
        assert found.score == pytest.approx(np.mean(found.log_probs))
