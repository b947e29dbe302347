"""Runs and bundles of each released format open whole."""

import json
import shutil
from functools import partial

import pytest

from s2s_export import BundleError, Translator, api
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.migrate import FORMAT_VERSION
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.cuda import provider
from samples import BOTH_FORMATS, FORMATS
from strict_device import StrictGpu

versions = pytest.mark.parametrize("stored", sorted(FORMATS.glob("[0-9]*")), ids=lambda path: path.name)


def assert_as_recorded(translate, stored, variant):
    expected = json.loads((stored / "expected.json").read_text())
    found = translate(expected["lines"])
    assert [result.text for result in found] == [text for text, _ in expected[variant]]
    tolerance = 1e-4 if variant == "exact" else 0.02
    assert [result.score for result in found] == pytest.approx(
        [s for _, s in expected[variant]], abs=tolerance
    )


def test_the_current_formats_have_a_stored_sample():
    assert (FORMATS / str(FORMAT_VERSION) / "bundle").is_dir()
    assert (FORMATS / str(FORMAT_VERSION) / "run").is_dir()


@versions
@pytest.mark.parametrize("settings", [{}, {"exact": True}, {"backend": "torchscript"}], ids=str)
def test_a_stored_bundle_gives_its_recorded_output(stored, settings):
    translator = Translator(stored / "bundle", device="cpu", **settings)
    assert_as_recorded(translator.translate_batch, stored, "exact" if settings else "fast")
    best = translator.translate("nine hundred fifty")
    assert translator.score(["nine hundred fifty"], [best.text])[0].score == pytest.approx(
        best.score, abs=0.02
    )


@versions
def test_a_stored_run_gives_its_recorded_output_and_verifies(s2s, stored):
    run = Run.open(stored / "run")
    assert_as_recorded(run.pipeline(run.best_model()).translate, stored, "exact")
    status, output, _ = s2s("verify", stored / "bundle", stored / "run", *BOTH_FORMATS)
    assert status == 0
    assert {"onnx", "torchscript"} <= {row.split()[0] for row in output.splitlines() if "passes" in row}


@versions
def test_a_stored_training_that_was_stopped_goes_on(s2s, stored, tmp_path, caplog):
    caplog.set_level("INFO")
    folder = shutil.copytree(stored / "stopped", tmp_path / "run")
    status, _, errors = s2s(
        "train", "--pairs", stored / "pairs.tsv", "--recipe", stored / "recipe.toml", "--out", folder
    )
    assert status == 0, errors
    assert "from step 0 " not in caplog.text
    assert Run.open(folder).record.finished


@versions
def test_a_stored_run_exports_unless_its_weights_are_damaged(s2s, refused, stored, tmp_path):
    run, format_ = shutil.copytree(stored / "run", tmp_path / "run"), ["--format", "torchscript"]
    assert s2s("export", run, "--out", tmp_path / "whole", *format_)[0] == 0
    content = (run / "weights.safetensors").read_bytes()
    (run / "weights.safetensors").write_bytes(content[:-2000] + bytes(1000) + content[-1000:])
    assert "weights.safetensors is broken" in refused("export", run, "--out", tmp_path / "damaged", *format_)


TWELVE = FORMATS / "1" / "twelve-graphs"


def test_a_format_1_bundle_gets_a_row_for_each_graph_that_it_needs():
    before = {path.name: path.read_bytes() for path in TWELVE.iterdir()}
    bundle = Bundle(TWELVE)
    bundle.check_all_files()
    stored = {name for name in before if name.endswith(".onnx")}
    assert len(stored) == 12
    assert stored - {row.file for row in bundle.manifest.graphs} == {
        "decoder.greedy.onnx",
        "decoder.greedy.int8.onnx",
    }
    assert [report.passed for report in bundle.manifest.quality.values()] == [True, True]
    assert bundle.manifest.quality["int8"].shortlist.common == 9
    assert {path.name: path.read_bytes() for path in TWELVE.iterdir()} == before


@pytest.mark.parametrize("variant", ["fast", "exact"])
@pytest.mark.parametrize("beam_size", [1, 5])
def test_the_twelve_graphs_give_their_recorded_output_alone_and_in_a_batch(variant, beam_size):
    translator = Translator(TWELVE, device="cpu", exact=variant == "exact", threads=1)
    assert translator.exact == (variant == "exact")
    for translate in (
        translator.translate_batch,
        lambda lines, **it: [translator.translate(line, **it) for line in lines],
    ):
        assert_as_recorded(partial(translate, beam_size=beam_size), TWELVE.parent, variant)


def test_the_twelve_graphs_verify_run_in_fp16_and_export_again(tmp_path, monkeypatch):
    report = api.verify(TWELVE, FORMATS / "1" / "run")
    assert report.passed
    assert {it.graphs for it in report.results} == {
        "onnx",
        "onnx plain",
        "onnx int8",
        "greedy.int8.onnx",
        "beam5.int8.onnx",
    }
    monkeypatch.setattr(provider, "Gpu", StrictGpu)
    fp16 = Translator(TWELVE, device="cuda")
    assert not fp16.exact
    assert_as_recorded(fp16.translate_batch, TWELVE.parent, "fast")
    run = api.import_model(TWELVE, out=tmp_path / "run")
    bundle = api.export(
        run, out=shutil.copytree(TWELVE, tmp_path / "bundle"), formats=["torchscript"], overwrite=True
    )
    assert not list(bundle.folder.glob("*.onnx"))
    assert_as_recorded(Translator(bundle, backend="torchscript").translate_batch, TWELVE.parent, "exact")


@pytest.mark.parametrize("key", ["spec", "files"])
def test_a_broken_format_1_manifest_is_refused(tmp_path, key):
    path = shutil.copytree(TWELVE, tmp_path / "bundle") / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: None}))
    with pytest.raises(BundleError, match="is broken"):
        Bundle(path.parent)


@pytest.mark.parametrize("variant", ["fast", "exact"])
def test_a_stored_bundle_keeps_its_text_processing(variant):
    stored = FORMATS / "2" / "text-processing"
    translator = Translator(stored / "bundle", device="cpu", exact=variant == "exact")
    assert_as_recorded(translator.translate_batch, stored, variant)
