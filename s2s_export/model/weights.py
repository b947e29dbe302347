"""Tensors on disk, as safetensors: opening them runs no code."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor

from s2s_export.errors import BundleError
from s2s_export.files import write_whole


def compact(tensor: Tensor) -> Tensor:
    """A CPU copy, in fp16 where that loses nothing."""
    tensor = tensor.detach().to("cpu", copy=True).contiguous()
    return tensor.half() if tensor.is_floating_point() and tensor.half().float().equal(tensor) else tensor


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    write_whole(path, safetensors.torch.save({name: compact(tensor) for name, tensor in tensors.items()}))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise BundleError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    return {
        name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()
    }
