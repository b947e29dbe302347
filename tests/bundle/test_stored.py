"""A broken bundle is refused, with the cause."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import BundleError, Translator
from s2s_export.bundle.folder import Bundle
from s2s_export.files import staged_folder
from samples import SEEDED, altered

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


@pytest.fixture
def bundle(numbers, tmp_path):
    return shutil.copytree(numbers / "bundle", tmp_path / "bundle")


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
            flags = (
                ["--backend", "torchscript"]
                if path.suffix == ".pt"
                else ["--exact"] * ("int8" not in path.name)
            )
            messages.append(refused("translate", "-m", bundle, "--device", "cpu", *flags, "one"))
        assert all(path.name in message and cause in message for message in messages), messages
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest: manifest.update(format_version=99), "upgrade s2s-export"),
        (lambda manifest: manifest["spec"].pop("length_cap"), "length_cap"),
        (lambda manifest: manifest["spec"].pop("has_attention"), "has_attention"),
        (lambda manifest: manifest["spec"]["source"].update(lowercase=False), "was altered"),
        (lambda manifest: manifest.update(graphs=[]), "graphs"),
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
