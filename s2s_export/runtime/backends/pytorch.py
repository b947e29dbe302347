"""Runs graphs in PyTorch: a bundle's TorchScript archives, or the eager modules that they were made from."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from s2s_export.errors import DeviceError, OutOfMemoryError
from s2s_export.runtime.backends import torchscript
from s2s_export.runtime.backends.devices import parse_gpu
from s2s_export.runtime.backends.protocol import (
    EVERY_TOKEN,
    Candidates,
    Decoding,
    Ids,
    TokenCounts,
    shrink_lines,
)
from s2s_export.runtime.options import DecodeOptions

type Module = Any


class TorchBackend:
    def __init__(
        self,
        encoder: Module,
        step: Module,
        counts: TokenCounts,
        wrap: Callable[[Module], Module] = lambda it: it,
    ) -> None:
        """`step` is a StepGraph, eager or scripted. `wrap` adapts how each module is called."""
        self.counts, self.device = counts, step.bans.device
        # A ban adds MASKED, which rounds away a value's last digits. So scoring uses a copy without bans.
        unbanned = copy.copy(step)  # it shares the weights
        unbanned.bans = torch.zeros_like(step.bans)
        self.encoder, self.step, self.unbanned_step = wrap(encoder), wrap(step), wrap(unbanned)

    @torch.no_grad()
    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        with _without_cudnn(self.device), _reporting_out_of_memory():
            state, memory = self.encoder(self.tensor(source), self.tensor(lengths))
        return _TorchDecoding(self, state, memory, options.attention)

    def tensor(self, array: Ids) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)


@dataclass
class _TorchDecoding(Decoding):
    backend: TorchBackend
    state: Any
    memory: list[torch.Tensor]
    attention: bool

    @torch.no_grad()
    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        backend, limit = self.backend, torch.tensor([self.backend.counts.limit(count)])
        step = backend.unbanned_step if count == EVERY_TOKEN else backend.step
        with _reporting_out_of_memory():
            rows = backend.tensor(tokens), backend.tensor(parents)
            self.state, *found = step(*rows, limit, self.state, self.memory)
        return Candidates(*(tensor.cpu().numpy() for tensor in found[: 3 if self.attention else 2]))

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        self.memory = [shrink_lines(part, size, holes, movers) for part in self.memory]


def _without_cudnn(device: torch.device) -> Any:
    """cuDNN's RNNs use TF32, too coarse for exact results, and warn about a loaded archive's weights."""
    return torch.backends.cudnn.flags(enabled=False) if device.type == "cuda" else nullcontext()


@contextmanager
def _reporting_out_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # TorchScript passes on no narrower type
        if "out of memory" in str(error):
            raise OutOfMemoryError("CUDA out of memory") from None
        raise


def torch_device(name: str) -> torch.device:
    gpu = parse_gpu(name)
    if gpu is None or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if gpu >= torch.cuda.device_count():
        raise DeviceError(
            f"PyTorch cannot use cuda:{gpu}, as it finds {torch.cuda.device_count()} GPUs: "
            "check the index, the driver and that torch is a CUDA build"
        )
    try:
        torch.cuda.init()
    except RuntimeError as error:  # as in a forked child, where its message names the fix
        raise DeviceError(f"PyTorch cannot use cuda:{gpu}: {' '.join(str(error).split())}") from error
    return torch.device("cuda", gpu)


def open_torchscript(
    encoder_archive: bytes,
    step_archive: bytes,
    counts: TokenCounts,
    device: torch.device,
    threads: int | None,
) -> TorchBackend:
    if threads is not None:
        torch.set_num_threads(threads)
    encoder, step = torchscript.load(encoder_archive, device), torchscript.load(step_archive, device)
    return TorchBackend(encoder, step, counts, torchscript.unoptimized)
