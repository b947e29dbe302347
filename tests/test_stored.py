"""Runs and bundles on disk: those of each released format, and broken ones."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from s2s_export import BundleError, Translator
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import BUNDLE_FORMAT
from s2s_export.files import staged_folder
from s2s_export.model.run import RUN_FORMAT, Run
from s2s_export.model.weights import load_tensors, save_tensors
from samples import BOTH_FORMATS, SEEDED

FORMATS = Path(__file__).parent / "formats"
versions = pytest.mark.parametrize("stored", sorted(FORMATS.glob("[0-9]*")), ids=lambda path: path.name)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


@pytest.fixture
def bundle(numbers, tmp_path):
    return shutil.copytree(numbers / "bundle", tmp_path / "bundle")


def assert_as_recorded(translate, stored, form):
    expected = json.loads((stored / "expected.json").read_text())
    found = translate(expected["lines"])
    assert [result.text for result in found] == [text for text, _ in expected[form]]
    tolerance = 1e-4 if form == "exact" else 0.02
    assert [result.score for result in found] == pytest.approx([s for _, s in expected[form]], abs=tolerance)


def test_the_current_formats_have_a_stored_sample():
    assert (FORMATS / str(BUNDLE_FORMAT.version) / "bundle").is_dir()
    assert (FORMATS / str(RUN_FORMAT.version) / "run").is_dir()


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


def altered(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (None, ""),
        (lambda content: content[: len(content) // 2], "broken"),
        (altered, ""),
        (lambda _: LFS_POINTER, "git lfs pull"),
    ],
    ids=["missing", "cut", "altered", "pointer"],
)
def test_each_broken_file_of_a_bundle_is_named(refused, bundle, damage, cause):
    for path in sorted(set(bundle.iterdir()) - {bundle / "README.md"}):
        content = path.read_bytes()
        path.unlink()
        if damage:
            path.write_bytes(damage(content))
        messages = [refused("info", bundle)]
        if "fp16" not in path.name:  # only a GPU reads those
            form = (
                ["--backend", "torchscript"]
                if path.suffix == ".pt"
                else ["--exact"] * ("int8" not in path.name)
            )
            messages.append(refused("translate", "-m", bundle, "--device", "cpu", *form, "one"))
        assert all(path.name in message and cause in message for message in messages), messages
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest: manifest.update(format_version=99), "upgrade s2s-export"),
        (lambda manifest: manifest["spec"].pop("length_cap"), "length_cap"),
        (lambda manifest: manifest["spec"].update(architecture={}), "architecture"),
        (lambda manifest: manifest["spec"]["source"].update(lowercase=False), "was altered"),
        (lambda manifest: manifest.update(formats=[]), "formats"),
        (lambda manifest: (manifest.pop("crc32"), manifest["files"].pop("source.spm")), "source.spm"),
        (
            lambda manifest: manifest["files"].update({"../other": {"size": 1, "crc32": 1}}),
            "leaves its folder",
        ),
        (lambda manifest: manifest["files"].update({"/other": {"size": 1, "crc32": 1}}), "leaves its folder"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_refused(bundle, change, words):
    manifest = json.loads((bundle / "manifest.json").read_text())
    change(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match=words):
        Translator(bundle)


@pytest.mark.parametrize("state", ["finished", "imported", "stopped"])
def test_a_run_with_damaged_weights_is_refused(s2s, refused, numbers, shipped_run, tmp_path, state):
    run = shutil.copytree(shipped_run if state == "imported" else numbers / "run", tmp_path / "run")
    if state == "stopped":  # its weights may yet change, so run.json does not list them
        record = RUN_FORMAT.read(run)
        del record.files["weights.safetensors"]
        RUN_FORMAT.write(run, replace(record, finished=False))
    path = run / "weights.safetensors"
    path.write_bytes(altered(path.read_bytes()))
    assert "weights.safetensors is broken" in refused("export", run, "--out", tmp_path / "bundle")
    assert "weights.safetensors is broken" in refused(
        "export", run, "--single-file", "--out", tmp_path / "model.onnx"
    )


@versions
def test_a_stored_run_exports_unless_its_weights_are_damaged(s2s, refused, stored, tmp_path):
    run, format_ = shutil.copytree(stored / "run", tmp_path / "run"), ["--format", "torchscript"]
    assert s2s("export", run, "--out", tmp_path / "whole", *format_)[0] == 0
    content = (run / "weights.safetensors").read_bytes()
    (run / "weights.safetensors").write_bytes(content[:-2000] + bytes(1000) + content[-1000:])
    assert "weights.safetensors is broken" in refused("export", run, "--out", tmp_path / "damaged", *format_)


@SEEDED
@given(st.integers(0, 10**6), st.integers(0, 7))
def test_any_flipped_bit_of_a_tensor_file_is_refused_or_means_the_same(tmp_path_factory, place, bit):
    path = tmp_path_factory.mktemp("tensors") / "state.safetensors"
    tensors = {"a": torch.arange(12.0).reshape(3, 4) / 7, "b": torch.arange(5), "step": torch.tensor(3.0)}
    save_tensors(path, tensors)
    content = bytearray(path.read_bytes())
    content[place % len(content)] ^= 1 << bit
    path.write_bytes(content)
    try:
        found = load_tensors(path)
    except BundleError:
        return
    torch.testing.assert_close(found, tensors, rtol=0, atol=0)


@pytest.fixture(scope="module")
def scratch(numbers, tmp_path_factory):
    return shutil.copytree(numbers / "bundle", tmp_path_factory.mktemp("scratch") / "bundle")


@SEEDED
@given(st.integers(0, 10**6), st.binary(max_size=3))
def test_a_changed_manifest_is_refused_or_means_the_same(numbers, scratch, place, inserted):
    text = (numbers / "bundle" / "manifest.json").read_bytes()
    place %= len(text)
    (scratch / "manifest.json").write_bytes(text[:place] + inserted + text[place + 1 :])
    try:
        found = Bundle(scratch).manifest
    except BundleError:
        return
    assert found == Bundle(numbers / "bundle").manifest


def test_a_link_out_of_the_folder_is_refused_unless_all_files_are_linked_there(bundle, tmp_path):
    blobs = shutil.copytree(bundle, tmp_path / "blobs")
    for path in sorted(bundle.iterdir(), key=lambda path: path.name != "source.spm"):
        path.unlink()
        path.symlink_to(blobs / path.name)
        if path.name == "source.spm":
            with pytest.raises(BundleError, match="leaves its folder"):
                Bundle(bundle)
    assert Translator(bundle).translate("twelve").text == "12"


def test_a_folder_that_cannot_take_its_place_leaves_the_old_one(tmp_path, monkeypatch):
    def rename(path, target):
        if path.name.endswith(".partial"):
            raise OSError("no space left")
        return original(path, target)

    original = Path.rename
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "kept").touch()
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(OSError, match="no space"), staged_folder(tmp_path / "old") as staging:
        (staging / "new").touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["old", "kept"]
