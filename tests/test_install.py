"""The installs that users make, each in a new environment outside the checkout. They need a package index."""

import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent


@pytest.fixture
def run(tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")

    def call(program, *arguments, status=0):
        result = subprocess.run([scripts / program, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return call


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_an_install_from_git_translates_without_torch(run):
    run("pip", "install", f"git+{ROOT.as_uri()}")
    assert "torch" not in run("pip", "list")
    assert run("s2s", "translate", "Ein Hund rennt.").startswith("A dog")
    assert all(command in run("s2s", "--help") for command in ("train", "export", "evaluate", "plot"))
    assert 'pip install ".[train]"' in run("s2s", "train", "--dataset", "numbers", "--out", "run", status=1)
    assert 'pip install ".[eval]"' in run("s2s", "plot", "Ein Hund rennt.", status=1)


def test_the_promises_hold_from_a_wheel_on_plain_onnxruntime(run, tmp_path):
    """The slim install of docs/install.md. Exactness is checked against PyTorch once torch is added."""
    run("pip", "wheel", "--no-deps", ROOT)
    [wheel] = tmp_path.glob("*.whl")
    run("pip", "install", "--no-deps", wheel)
    run(
        "pip",
        "install",
        "onnxruntime",
        "click",
        "loky",
        "msgspec",
        "numpy",
        "sentencepiece",
        "sentencex",
        "tqdm",
        "webencodings",
    )
    assert run("s2s", "translate", "Ein Hund rennt.").startswith("A dog")
    assert "install onnxruntime-gpu" in run("s2s", "translate", "--device", "cuda", "Hund", status=1)
    run("pip", "install", "pytest", "hypothesis")
    assert " passed" in run("pytest", ROOT / "tests" / "test_translator.py", "-p", "no:cacheprovider")
    run("pip", "install", f"torch=={version('torch').partition('+')[0]}", "safetensors", "pyyaml")
    run("s2s", "import", ROOT / "exported" / "de-en", "--out", "run")
    assert run("s2s", "verify", ROOT / "exported" / "de-en", "run").count("passes") == 4
