"""The graphs as TorchScript archives."""

import io
import warnings
import zipfile
from pathlib import Path

import torch


def write_torchscript(module: torch.nn.Module, path: Path) -> None:
    saved = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # torch.jit warns that it is deprecated
        # Scripted, not traced: a trace would fix the device and the number of candidates.
        torch.jit.save(torch.jit.script(module), saved)
    with zipfile.ZipFile(saved) as original, zipfile.ZipFile(path, "w") as archive:
        for name in original.namelist():
            if not name.endswith(".debug_pkl"):  # optional, and they hold paths of the exporting machine
                archive.writestr(zipfile.ZipInfo(name), original.read(name))
