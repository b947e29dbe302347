"""The graphs as TorchScript archives."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

import torch

from s2s_export.bundle.manifest import TORCHSCRIPT_GRAPHS
from s2s_export.runtime.torchscript import compile_to_archive


def write_torchscript(folder: Path, modules: Iterable[torch.nn.Module]) -> None:
    """Writes the encoder and the step, or neither."""
    compiled = [compile_to_archive(module) for module in modules]
    for name, content in zip(TORCHSCRIPT_GRAPHS, compiled, strict=True):
        with zipfile.ZipFile(io.BytesIO(content)) as original, zipfile.ZipFile(folder / name, "w") as archive:
            for member in original.namelist():
                if not member.endswith(".debug_pkl"):  # optional, and they hold the exporting machine's paths
                    archive.writestr(zipfile.ZipInfo(member), original.read(member))
