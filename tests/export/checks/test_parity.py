"""The parity check passes a right bundle, and notices a fault in any graph."""

import shutil

import numpy as np
import pytest

from s2s_export import api
from s2s_export.bundle.contract import FORMATS
from s2s_export.run.folder import RUN_FORMAT, with_checksums
from s2s_export.run.tensors import load_tensors, save_tensors
from s2s_export.runtime.backends import devices
from s2s_export.runtime.backends import onnx as backend
from s2s_export.runtime.backends.onnx import OnnxDecoding
from s2s_export.runtime.backends.session import open_session
from samples import BOTH_FORMATS, captions


def test_verify_prints_a_table(s2s, numbers):
    status, output, _ = s2s("verify", numbers / "bundle", numbers / "run", *BOTH_FORMATS)
    assert status == 0
    rows = [line.split() for line in output.splitlines() if line.endswith("passes")]
    assert [(row[0], row[1], row[-2]) for row in rows] == [
        *((backend, beam, "100.0%") for beam in "15" for backend in ("onnx", "torchscript")),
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


def failing(report):
    return {result.graphs for result in report.results if result.verdict == "FAILS"}


def test_a_wrong_candidate_that_no_output_shows_still_fails_parity(numbers, monkeypatch):
    """A backend that hides its best token has true scores for what it does write."""

    def hide_best(self, tokens, parents, count, step=OnnxDecoding.step):
        found = step(self, tokens, parents, count + 1)
        return found._replace(log_probs=found.log_probs[..., 1:], tokens=found.tokens[..., 1:])

    monkeypatch.setattr(OnnxDecoding, "step", hide_best)
    report = api.verify(numbers / "bundle", numbers / "run", lines=["twelve"], formats=FORMATS)
    assert failing(report) & {"onnx", "torchscript"} == {"onnx"}


@pytest.mark.parametrize(
    ("file", "row", "device"),
    [
        ("encoder.onnx", "onnx plain", "cpu"),
        ("decoder.onnx", "onnx plain", "auto"),
        ("encoder.cpu.onnx", "onnx", "auto"),
        ("decoder.cpu.onnx", "onnx", "cpu"),
        ("greedy.int8.onnx", "greedy.int8.onnx", "cpu"),
        ("beam5.int8.onnx", "beam5.int8.onnx", "cpu"),
    ],
)
def test_a_fault_in_any_graph_fails_on_however_few_lines(fast, shipped_run, monkeypatch, file, row, device):
    def open_spoiled(graph, *rest, **settings):
        session = open_session(graph, *rest, **settings)
        if graph.row.file == file:
            run = session.run
            session.run = lambda wanted, feeds: [
                it * np.float32(1.01) if name.endswith(("state", "log_probs")) else it
                for name, it in zip(wanted, run(wanted, feeds), strict=True)
            ]
        return session

    monkeypatch.setattr(devices, "gpu_count", lambda: 0)
    monkeypatch.setattr(backend, "open_session", open_spoiled)
    assert failing(api.verify(fast.bundle, shipped_run, lines=captions(2), device=device)) == {row}
