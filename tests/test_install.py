"""The installs that users make, each in a new environment outside the checkout. They need a package index."""

import re
import shlex
import subprocess
import sys
import tomllib
import venv

import pytest
from packaging.requirements import Requirement

from samples import BOTH_FORMATS, ROOT, tiny_training


@pytest.fixture
def run(tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")

    def call(program, *arguments, status=0, cwd=tmp_path):
        result = subprocess.run([scripts / program, *arguments], cwd=cwd, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return call


def assert_it_translates_without_torch(run):
    assert "torch" not in run("pip", "list")
    assert "No broken requirements" in run("pip", "check")
    assert run("s2s", "translate", "Ein Hund rennt.").startswith("A dog")


def assert_it_trains_exports_and_verifies(run, folder):
    run("s2s", *tiny_training(folder), "--out", "run", "--export", "bundle")
    table = run("s2s", "verify", "bundle", "run", *BOTH_FORMATS)
    assert len(re.findall(r"^(onnx|torchscript) .* passes$", table, re.MULTILINE)) == 4
    outputs = {
        run("s2s", "translate", "-m", "bundle", "--exact", "--backend", backend, "twelve")
        for backend in ("onnx", "torchscript")
    }
    assert len(outputs) == 1


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_an_install_from_git(run, tmp_path):
    run("pip", "install", url := f"git+{ROOT.as_uri()}")
    assert_it_translates_without_torch(run)
    assert all(command in run("s2s", "--help") for command in ("train", "export", "evaluate", "plot"))
    assert '[train]"' in run("s2s", "train", "--dataset", "numbers", "--out", "run", status=1)
    assert '[eval]"' in run("s2s", "plot", "Ein Hund rennt.", status=1)
    run("pip", "install", f"s2s-export[train] @ {url}")
    assert_it_trains_exports_and_verifies(run, tmp_path)


@pytest.mark.slow
def test_an_install_from_a_wheel(run, tmp_path):
    run("pip", "wheel", "--no-deps", ROOT)
    [wheel] = tmp_path.glob("*.whl")
    run("pip", "install", f"{wheel}[train]")
    assert_it_trains_exports_and_verifies(run, tmp_path)


@pytest.mark.slow
def test_the_slim_install_is_clean_and_keeps_the_promises(run):
    assert "ERROR" not in run("pip", "install", "./slim", cwd=ROOT)
    assert_it_translates_without_torch(run)
    assert "onnxruntime-gpu" not in run("pip", "list")
    assert '"./slim[eval]"' in run("s2s", "plot", "Ein Hund rennt.", status=1)
    run("pip", "install", "pytest", "pytest-xdist", "hypothesis")
    assert " passed" in run(
        "pytest", ROOT / "tests" / "runtime" / "test_translator.py", "-p", "no:cacheprovider"
    )
    run("pip", "install", "./slim[train]", cwd=ROOT)
    assert "onnxruntime-gpu" not in run("pip", "list")
    run("s2s", "import", ROOT / "exported" / "de-en", "--out", "run")
    assert run("s2s", "verify", ROOT / "exported" / "de-en", "run").count("passes") == 6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="needs a platform with onnxruntime-gpu")
def test_the_advice_on_a_clash_of_the_two_runtimes_works(run):
    run("pip", "install", ROOT)
    run("pip", "install", "onnxruntime")
    advice = re.findall("`(.*?)`", run("s2s", "translate", "--device", "cuda", "Hund", status=1))
    assert advice
    for command in advice:
        run(*shlex.split(command), cwd=ROOT)
    assert_it_translates_without_torch(run)
    assert "CUDA" in run("python", "-c", "import onnxruntime; print(onnxruntime.get_available_providers())")


@pytest.mark.parametrize(
    ("platform", "machine", "wanted"),
    [
        ("linux", "x86_64", "onnxruntime-gpu"),
        ("linux", "aarch64", "onnxruntime-gpu"),
        ("win32", "AMD64", "onnxruntime-gpu"),
        ("win32", "ARM64", "onnxruntime"),
        ("darwin", "arm64", "onnxruntime"),
    ],
)
def test_each_platform_gets_one_onnx_runtime(platform, machine, wanted):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extra = project["optional-dependencies"]["cuda"] * wanted.endswith("gpu")  # elsewhere it has no wheel
    chosen = {
        requirement.name
        for requirement in map(Requirement, project["dependencies"] + extra)
        if requirement.name.startswith("onnxruntime")
        and (
            not requirement.marker
            or requirement.marker.evaluate({"sys_platform": platform, "platform_machine": machine})
        )
    }
    assert chosen == {wanted}
