"""Tensors on disk, as safetensors: opening them runs no code.

Each file holds a checksum of its own tensors. Weights change as a training goes on, and a checksum in
another file could not be replaced in the same step.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from s2s_export.errors import BundleError
from s2s_export.files import write_whole

_HEADER_SIZE_BYTES = 8
_METADATA, _CHECKSUM = "__metadata__", "crc32"


def compact(tensor: Tensor) -> Tensor:
    """Returns a copy on the CPU, in fp16 if that loses nothing."""
    tensor = tensor.detach().to("cpu", copy=True).contiguous()
    return tensor.half() if tensor.is_floating_point() and tensor.half().float().equal(tensor) else tensor


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    stored = {name: compact(tensor) for name, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(stored, {_CHECKSUM: _checksum(stored)}))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        tensors = safetensors.torch.load(content := path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise BundleError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    if _header(content)[0].get(_METADATA, {}).get(_CHECKSUM) not in (None, _checksum(tensors)):
        raise BundleError(f"{path} is broken: its checksum differs from the one recorded")
    return {
        name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()
    }


def tensor_spans(path: Path) -> dict[str, tuple[int, int]]:
    """Returns each tensor's offset and length in the file."""
    header, data = _header(path.read_bytes())
    offsets = {name: entry["data_offsets"] for name, entry in header.items() if name != _METADATA}
    return {name: (data + start, end - start) for name, (start, end) in offsets.items()}


def _header(content: bytes) -> tuple[dict[str, Any], int]:
    """Returns the JSON header, which follows its own size, and the offset at which the data begin."""
    end = _HEADER_SIZE_BYTES + int.from_bytes(content[:_HEADER_SIZE_BYTES], "little")
    return json.loads(content[_HEADER_SIZE_BYTES:end]), end


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    crc32 = 0
    for name, tensor in sorted(tensors.items()):
        crc32 = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), crc32)
        crc32 = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, crc32)
    return str(crc32)
