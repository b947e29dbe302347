"""What we use of libraries beyond their public names, and a torch that has lost TorchScript."""

import pkgutil
import subprocess
import sys
import warnings

import pytest
import torch
from sacrebleu import BLEU, CHRF

from s2s_export import DeviceError, Translator
from s2s_export.bundle.folder import Bundle
from s2s_export.errors import TorchScriptError
from s2s_export.runtime.backends import torchscript
from s2s_export.runtime.backends.pytorch import torch_device
from s2s_export.runtime.backends.session import open_session
from samples import tiny_training

# Torch's own modules have taken what they need of torch.jit by then. Ours are yet to be imported.
WITHOUT_TORCHSCRIPT = """
import torch
del torch.jit._script.script, torch.jit._serialization.load, torch.jit.optimized_execution
import s2s_export.__main__
"""


@pytest.mark.parametrize("location", torchscript.LOCATIONS.values())
def test_torch_still_keeps_torchscript_under_these_names(location):
    assert callable(pkgutil.resolve_name(location))


def test_onnx_runtime_still_keeps_its_native_session_in_sess(fast):
    session = open_session(fast.bundle.folder / "encoder.onnx")
    assert callable(session._sess.run)


@pytest.mark.parametrize("metric", [BLEU, CHRF])
def test_sacrebleu_still_scores_a_corpus_from_its_lines_statistics(metric):
    scorer, outputs, references = metric(), ["a b c d e", "a b c f"], [["a b c d", "a b c f g"]]
    summed = [
        sum(column) for column in zip(*scorer._extract_corpus_statistics(outputs, references), strict=True)
    ]
    assert scorer._compute_score_from_stats(summed).score == scorer.corpus_score(outputs, references).score


def test_without_torchscript_a_training_exports_onnx_and_says_what_it_left_out(tmp_path):
    arguments = [*tiny_training(tmp_path), "--out", tmp_path / "run", "--export", tmp_path / "bundle"]
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCHSCRIPT, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    [notice] = [line for line in result.stderr.splitlines() if "TorchScript" in line]
    assert notice.startswith("Left out TorchScript")
    assert Bundle(tmp_path / "bundle").manifest.formats == ["onnx"]


@pytest.mark.parametrize("name", ["script", "load"])
def test_without_torchscript_asking_for_it_is_refused(s2s, refused, numbers, tmp_path, monkeypatch, name):
    monkeypatch.delattr(torchscript.LOCATIONS[name].replace(":", "."))
    run, bundle, asked = numbers / "run", numbers / "bundle", ["--format", "torchscript"]
    for arguments in [
        ["export", run, "--out", tmp_path / "bundle", *asked],
        ["train", "--dataset", "numbers", "--out", tmp_path / "run", "--export", tmp_path / "bundle", *asked],
        ["verify", bundle, run, *asked],
        ["translate", "-m", bundle, "--backend", "torchscript", "one"],
    ]:
        assert "has no TorchScript" in refused(*arguments)
    assert not list(tmp_path.iterdir())
    assert s2s("verify", bundle, run)[0] == 0


def test_a_compiler_or_loader_that_breaks_gives_our_own_error(numbers, monkeypatch):
    def broken(*_):
        raise RuntimeError("\nunknown type name\nand a traceback")

    for name in ("script", "load"):
        monkeypatch.setattr(torchscript.LOCATIONS[name].replace(":", "."), broken)
    with pytest.raises(TorchScriptError, match=r"cannot write this TorchScript \(unknown type name\)"):
        torchscript.compile_to_archive(torch.nn.Identity())
    with pytest.raises(TorchScriptError, match="cannot load"):
        Translator(numbers / "bundle", backend="torchscript", device="cpu")


def test_training_exports_the_format_that_it_is_told(s2s, refused, tmp_path):
    arguments = [*tiny_training(tmp_path), "--out", tmp_path / "run", "--format", "torchscript"]
    assert "--format needs --export" in refused(*arguments)
    assert s2s(*arguments, "--export", tmp_path / "bundle")[0] == 0
    assert Bundle(tmp_path / "bundle").manifest.formats == ["torchscript"]


def test_cuda_that_cannot_start_is_a_device_error(monkeypatch):
    def as_after_a_fork():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", as_after_a_fork)
    with pytest.raises(DeviceError, match="forked subprocess"):
        torch_device("cuda")


@pytest.mark.parametrize("category", [DeprecationWarning, FutureWarning])
@pytest.mark.parametrize("module", ["s2s_export.runtime.search.beam", "s2s_training.loop"])
def test_a_deprecated_call_in_our_code_fails_the_tests(category, module):
    with pytest.raises(category):
        warnings.warn_explicit("deprecated", category, "file.py", 1, module)
