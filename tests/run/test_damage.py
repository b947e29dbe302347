"""A run's weights cannot be damaged unnoticed."""

import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from s2s_export import BundleError
from s2s_export.run.folder import RUN_FORMAT
from s2s_export.run.tensors import load_tensors, save_tensors
from samples import SEEDED, altered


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
