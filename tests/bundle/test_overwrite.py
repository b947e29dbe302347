"""--overwrite replaces the files that we wrote, and no others."""

import shutil
from pathlib import Path

import pytest

from s2s_export import Translator
from s2s_export.files import staged_folder
from s2s_export.run.folder import Run
from samples import FOREIGN, FORMATS, tiny_training

STORED = FORMATS / "1"
OWN_FILES = {"NOTES.md": "mine", "LICENSE": "mine too", ".git/HEAD": "ref", "tensorboard/notes": "why"}


def add(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def assert_kept(folder, files):
    assert {name: (folder / name).read_text() for name in files} == files
    assert not list(folder.parent.glob(".*"))


@pytest.fixture
def export(s2s, numbers):
    def call(bundle):
        assert (
            s2s("export", numbers / "run", "--out", bundle, "--format", "torchscript", "--overwrite")[0] == 0
        )
        assert Translator(bundle, backend="torchscript").translate("twelve").text == "12"

    return call


@pytest.mark.parametrize("age", ["new", "stored"])
def test_a_bundle_s_folder_keeps_its_owner_s_files(export, numbers, tmp_path, age):
    bundle = shutil.copytree((numbers if age == "new" else STORED) / "bundle", tmp_path / "bundle")
    add(bundle, OWN_FILES)
    export(bundle)
    assert_kept(bundle, OWN_FILES)
    assert not list(bundle.glob("*.onnx"))
    assert [path.name for path in bundle.glob("*.old")] == ["README.md.old"] * (age == "stored")


@pytest.mark.parametrize("age", ["new", "stored"])
def test_an_edited_card_is_kept_beside_the_new_one(export, numbers, tmp_path, caplog, age):
    bundle = shutil.copytree((numbers if age == "new" else STORED) / "bundle", tmp_path / "bundle")
    edited = (bundle / "README.md").read_text() + "\n## License\n\n    Ask us.\n"
    add(bundle, {"README.md": edited, "README.md.old": "older"})
    export(bundle)
    assert_kept(bundle, {"README.md.old.old": edited, "README.md.old": "older"})
    assert "as README.md.old.old" in caplog.text


def test_a_run_s_folder_keeps_its_owner_s_files_and_the_command_s_input(s2s, tmp_path):
    run = tmp_path / "run"
    assert s2s(*tiny_training(tmp_path), "--out", run)[0] == 0
    add(run, OWN_FILES)
    [old_events] = run.glob("tensorboard/events*")
    old_events = old_events.rename(old_events.with_suffix(".0"))
    assert s2s(*tiny_training(run, seed=2), "--out", run, "--overwrite")[0] == 0
    assert Run.open(run).record.recipe["training"]["seed"] == 2
    assert not old_events.exists()

    assert s2s("import", FOREIGN / "joeynmt" / "gru-bahdanau-words", "--out", run, "--overwrite")[0] == 0
    assert_kept(run, OWN_FILES | {"pairs.tsv": (tmp_path / "pairs.tsv").read_text()})
    assert not [*run.glob("*.spm"), *run.glob("metrics*"), *run.glob("*.old")]


def test_ctrl_c_right_after_the_swap_loses_nothing(tmp_path, monkeypatch):
    def rename(path, target):
        original(path, target)
        if path.name.endswith(".partial"):
            raise KeyboardInterrupt

    original = Path.rename
    (folder := tmp_path / "folder").mkdir(0o700)
    add(folder, OWN_FILES)
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(KeyboardInterrupt), staged_folder(folder) as staging:
        add(staging, {"new": "ours"})
    assert_kept(folder, OWN_FILES | {"new": "ours"})
    assert folder.stat().st_mode & 0o777 == 0o700
