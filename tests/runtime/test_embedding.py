"""A Translator inside an application: pickled, forked and closed."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from s2s_export import InputError, S2SError, Translator
from s2s_export.bundle.manifest import BUNDLE_FORMAT
from s2s_export.runtime.backends import onnx
from samples import captions

POOL = """
import multiprocessing, os, shutil, sys
from s2s_export import Translator

def inherited(line):
    return translator.translate_batch([line] * 40)[-1].text

if __name__ == "__main__":
    method, backend, bundle = sys.argv[1:]
    translator = Translator(bundle, backend=backend, device="cpu", threads=2)
    print(inherited("one"), flush=True)
    with multiprocessing.get_context(method).Pool(2) as pool:
        print(*(result.text for result in pool.map(translator.translate, ["two", "three"])), flush=True)
    if method == "fork":
        shutil.rmtree(bundle)  # a child opens what its parent has read
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(*pool.map(inherited, ["four", "five"]), flush=True)
        if not (child := os.fork()):
            del translator
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
"""


def with_parallel_graphs(bundle, folder):
    """Copies the bundle as if its model were large, so that its sessions have threads of their own."""
    manifest = BUNDLE_FORMAT.read(copy := shutil.copytree(bundle, folder / "bundle"))
    graphs = [replace(graph, parallel=True) for graph in manifest.graphs]
    BUNDLE_FORMAT.write(copy, replace(manifest, graphs=graphs))
    return copy


def test_it_pickles_as_its_settings(numbers, monkeypatch):
    monkeypatch.chdir(numbers)
    pickled = pickle.dumps(Translator("bundle", exact=True, threads=1))
    monkeypatch.chdir(numbers / "run")
    again = pickle.loads(pickled)
    assert len(pickled) < 1000
    assert (again.exact, again.translate("twelve").text) == (True, "12")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize(
    ("method", "backend"), [("fork", "onnx"), ("spawn", "onnx"), ("fork", "torchscript")]
)
def test_it_works_in_other_processes(numbers, tmp_path, method, backend):
    (tmp_path / "pool.py").write_text(POOL)
    bundle = with_parallel_graphs(numbers / "bundle", tmp_path)
    command = [sys.executable, tmp_path / "pool.py", method, backend, bundle]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    words = ["one", "two", "three", *["four", "five"] * (method == "fork")]
    expected = Translator(numbers / "bundle", backend=backend).translate_batch(words)
    assert result.stdout.split() == [found.text for found in expected]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_closing_frees_its_threads(fast, tmp_path):
    def threads():
        return set(os.listdir("/proc/self/task"))  # noqa: PTH208

    bundle = with_parallel_graphs(fast.bundle, tmp_path)
    Translator(device="cpu").translate_batch(captions(40))  # the libraries' own threads start once
    before = threads()
    with Translator(bundle, device="cpu", threads=3) as translator:
        translator.translate_batch(captions(40))
        translator.score(["Ein Hund."], ["A dog."])
        assert threads() - before
    for _ in range(100):  # a joined thread takes a moment to leave /proc
        if threads() - before:
            time.sleep(0.02)
    assert not threads() - before
    with pytest.raises(S2SError, match="closed"):
        translator.translate("Ein Hund.")


def each_kind_of_answer(translator):
    lines = captions(40)
    found = [
        translator.translate(lines[0]),
        *translator.translate_batch(lines, beam_size=1),
        *translator.translate_batch(lines, prefix="A"),
        *translator.score(lines, ["A dog."] * len(lines)),
    ]
    return [each.text for each in found], [each.score for each in found]


@pytest.mark.parametrize("variant", ["fast", "exact"])
@pytest.mark.parametrize("change", ["removed", "replaced", "written over"])
def test_an_open_translator_goes_on_with_the_model_that_it_opened(
    request, numbers, tmp_path, variant, change
):
    usual = request.getfixturevalue(variant)
    folder = shutil.copytree(usual.bundle.folder, tmp_path / "bundle")
    translator = Translator(folder, device="cpu", exact=usual.exact, threads=2)
    if change != "written over":
        shutil.rmtree(folder)
    if change != "removed":
        shutil.copytree(numbers / "bundle", folder, dirs_exist_ok=True)
    texts, scores = each_kind_of_answer(usual)
    assert each_kind_of_answer(translator) == (texts, pytest.approx(scores, abs=1e-3))


def test_threads_that_ask_at_once_open_the_exact_graphs_once(monkeypatch):
    translator, opened, open_session = Translator(device="cpu"), [], onnx.open_session
    monkeypatch.setattr(
        onnx,
        "open_session",
        lambda graph, *rest, **more: opened.append(graph.row.file) or open_session(graph, *rest, **more),
    )
    with ThreadPoolExecutor(32) as pool:
        scores = {
            found.score for [found] in pool.map(translator.score, [["Ein Hund."]] * 32, [["A dog."]] * 32)
        }
    assert (len(scores), opened) == (1, ["encoder.onnx", "decoder.cpu.onnx"])


def test_scoring_takes_two_lists_of_one_length(fast):
    with pytest.raises(InputError, match="list of strings"):
        fast.score("Ein Hund.", "A dog.")
    with pytest.raises(InputError, match="2 sources, 1 targets"):
        fast.score(["a", "b"], ["a"])
