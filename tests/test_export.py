import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest
import torch
from msgspec.structs import replace

from cuda_kernels import assert_fit_for_cuda
from s2s_export import DecodeOptions, Translator
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import ALLOWED_COST, FastForm
from s2s_export.export import int8_graphs, parity, publish, quality_check
from s2s_export.model.run import RUN_FORMAT, Run, with_checksums
from s2s_export.model.weights import load_tensors, save_tensors
from s2s_export.runtime.batching import pad
from s2s_export.runtime.search import search
from s2s_training.datasets.numbers import load as load_numbers
from samples import BOTH_FORMATS, captions, write_pairs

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


def test_verify_prints_a_table(s2s, numbers):
    status, output, _ = s2s("verify", numbers / "bundle", numbers / "run", *BOTH_FORMATS)
    assert status == 0
    rows = [line.split() for line in output.splitlines() if line.endswith("passes")]
    assert [(row[0], row[1], row[-2]) for row in rows] == [
        *((backend, beam, "100.0%") for beam in "15" for backend in ("onnx", "torchscript")),
        ("decoder.greedy.int8.onnx", "1", "100.0%"),
        ("greedy.int8.onnx", "1", "100.0%"),
        ("beam5.int8.onnx", "5", "100.0%"),
    ]


def test_verify_runs_no_torchscript_unless_asked(s2s, refused, numbers, tmp_path, monkeypatch):
    assert s2s("export", numbers / "run", "--out", tmp_path / "bundle", "--format", "torchscript")[0] == 0
    monkeypatch.setattr("torch.jit._serialization.load", pytest.fail)
    status, output, _ = s2s("verify", numbers / "bundle", numbers / "run")
    assert (status, "torchscript" in output) == (0, False)
    assert "if you trust it" in refused("verify", tmp_path / "bundle", numbers / "run")


def test_verify_notices_slightly_different_weights(s2s, numbers, tmp_path):
    run = shutil.copytree(numbers / "run", tmp_path / "run")
    weights = load_tensors(run / "weights.safetensors")
    weights["output.tied_bias"][5] += 0.01
    save_tensors(run / "weights.safetensors", weights)
    RUN_FORMAT.write(run, with_checksums(RUN_FORMAT.read(numbers / "run"), run, "weights.safetensors"))
    status, output, errors = s2s("verify", numbers / "bundle", run)
    assert status == 1
    assert "FAILS" in output
    assert "differs from PyTorch" in errors


def test_verify_refuses_another_run(refused, numbers, shipped_run):
    assert "was not made from" in refused("verify", numbers / "bundle", shipped_run)


def test_a_bundle_that_fails_parity_is_not_published(s2s, numbers, tmp_path, monkeypatch):
    def wrong_step(model, banned_ids):
        step = parity_step(model, banned_ids)
        step.weight = step.weight * 1.01
        return step

    parity_step = publish.StepGraph
    monkeypatch.setattr(publish, "StepGraph", wrong_step)
    old = shutil.copytree(numbers / "bundle", tmp_path / "bundle")
    status, _, errors = s2s("export", numbers / "run", "--out", old, "--format", "torchscript", "--overwrite")
    assert status == 1
    assert "differs from PyTorch" in errors
    assert list(tmp_path.iterdir()) == [old]
    assert Bundle(old).manifest.formats == ["onnx", "torchscript"]


def test_a_wrong_candidate_that_no_output_shows_still_fails_parity(numbers, run, monkeypatch):
    """A backend that hides its best token has true scores for what it does write."""
    from s2s_export.runtime.onnx_backend import OnnxBackend

    def hide_best(self, tokens, parents, count, *rest):
        state, found = run_step(self, tokens, parents, count + 1, *rest)
        return state, found._replace(log_probs=found.log_probs[..., 1:], tokens=found.tokens[..., 1:])

    run_step = OnnxBackend.run_step
    monkeypatch.setattr(OnnxBackend, "run_step", hide_best)
    results = parity.check_parity(Bundle(numbers / "bundle"), run, ["twelve"])
    assert {result.backend for result in results if result.fails and result.against == "PyTorch"} == {"onnx"}


def test_a_costly_fast_form_is_not_the_default(s2s, numbers, tmp_path, monkeypatch):
    def clipped(*arguments):
        return [dict.fromkeys(ranges, (-0.01, 0.01)) for ranges in calibrate(*arguments)]

    calibrate = int8_graphs.calibrate
    monkeypatch.setattr(int8_graphs, "calibrate", clipped)
    folder = shutil.copytree(numbers / "run", tmp_path / "run")
    record = RUN_FORMAT.read(folder)
    RUN_FORMAT.write(folder, replace(record, spec=replace(record.spec, metric="bleu")))  # always 0
    assert s2s("export", tmp_path / "run", "--out", tmp_path / "bundle", "--format", "onnx")[0] == 0
    assert not list((tmp_path / "bundle").glob("*int8*"))
    translator = Translator(tmp_path / "bundle", device="cpu")
    assert translator.bundle.manifest.int8.fast_figure > 50
    assert translator.exact
    assert translator.translate("ninety one").text == "91"


@pytest.mark.parametrize(("metric", "worse"), [("bleu", -1), ("sequence_error", 1)])
def test_the_allowed_cost_of_a_fast_form(metric, worse):
    assert ALLOWED_COST == {"bleu": 0.3, "sequence_error": 0.5}
    assert FastForm(None, 9, metric, 40, 40 + worse * (ALLOWED_COST[metric] - 0.01), 1).is_cheap
    assert not FastForm(None, 9, metric, 40, 40 + worse * (ALLOWED_COST[metric] + 0.01), 1).is_cheap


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


def test_the_shipped_bundle_exports_again_with_its_shortlist(s2s, fast, tmp_path, monkeypatch):
    monkeypatch.setitem(ALLOWED_COST, "bleu", 10)  # so that the first shortlist is the one judged below
    lines = captions(60)
    outputs = [translation.text for translation in fast.translate_batch(lines)]
    valid = write_pairs(tmp_path / "valid.tsv", zip(lines, outputs, strict=True))
    assert s2s("import", fast.bundle.folder, "--valid-pairs", valid, "--out", tmp_path / "run")[0] == 0
    assert s2s("export", tmp_path / "run", "--out", tmp_path / "bundle")[0] == 0
    manifest = json.loads((tmp_path / "bundle" / "manifest.json").read_text())
    assert manifest["int8"]["fast_figure"] > 90
    assert manifest["int8"]["shortlist"]["common"] == 384
    assert "Non-commercial" in manifest["spec"]["provenance"]["terms"]
    assert (
        Translator(tmp_path / "bundle", backend="torchscript")
        .translate("Ein Hund rennt.")
        .text.startswith("A dog")
    )


def test_a_costly_fp16_form_is_left_out(s2s, numbers, tmp_path, monkeypatch):
    def measure(self, graphs, *rest):
        form = original(self, graphs, *rest)
        return replace(form, fast_figure=form.exact_figure + 0.6 * ("fp16" in graphs[0]))

    original = quality_check.QualityCheck.measure
    monkeypatch.setattr(quality_check.QualityCheck, "measure", measure)
    assert s2s("export", numbers / "run", "--out", tmp_path / "bundle", "--format", "onnx")[0] == 0
    manifest = Bundle(tmp_path / "bundle").manifest
    assert (manifest.runs_int8, manifest.runs_fp16) == (True, False)
    assert not list((tmp_path / "bundle").glob("*fp16*"))


def test_the_shipped_graphs_are_fit_for_cuda(fast):
    assert fast.bundle.manifest.runs_fp16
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
