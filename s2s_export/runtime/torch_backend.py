"""The graphs in PyTorch: a bundle's TorchScript archives, or the eager modules that they were made from."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import TORCHSCRIPT_GRAPHS
from s2s_export.errors import DeviceError, OutOfMemoryError
from s2s_export.runtime import torchscript
from s2s_export.runtime.backend import EVERY_TOKEN, Candidates, Ids, TokenCounts, token_counts
from s2s_export.runtime.devices import parse_gpu
from s2s_export.runtime.graph_backend import GraphBackend, Memory

MEMORY_NAMES = ("keys", "values", "mask")

type Graph = Callable[..., Any]


class TorchBackend(GraphBackend):
    def __init__(
        self, encoder: Graph, step: Graph, unbanned_step: Graph, counts: TokenCounts, device: torch.device
    ) -> None:
        """`unbanned_step` scores every token. A ban adds MASKED, which rounds away a value's last digits."""
        super().__init__(counts)
        self._encoder, self._step, self._unbanned_step, self._device = encoder, step, unbanned_step, device

    @torch.no_grad()
    def run_encoder(self, source: Ids, lengths: Ids) -> tuple[torch.Tensor, Memory]:
        with _without_cudnn(self._device), _naming_full_memory():
            state, memory = self._encoder(self._put(source), self._put(lengths))
        return state, dict(zip(MEMORY_NAMES, memory, strict=False))  # none without attention

    @torch.no_grad()
    def run_step(
        self, tokens: Ids, parents: Ids, count: int, state: torch.Tensor, memory: Memory, attention: bool
    ) -> tuple[torch.Tensor, Candidates]:
        with _naming_full_memory():
            wanted = torch.tensor([self.counts.limit(count)])
            inputs = self._put(tokens), self._put(parents), wanted, state, [*memory.values()]
            state, *candidates = (self._unbanned_step if count == EVERY_TOKEN else self._step)(*inputs)
        return state, Candidates(*(tensor.cpu().numpy() for tensor in candidates[: 2 + attention]))

    def _put(self, array: Ids) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


def _without_cudnn(device: torch.device) -> Any:
    """cuDNN's RNNs use TF32, too coarse for exact results, and warn about a loaded archive's weights."""
    return torch.backends.cudnn.flags(enabled=False) if device.type == "cuda" else nullcontext()


@contextmanager
def _naming_full_memory() -> Iterator[None]:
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


def open_torchscript(bundle: Bundle, device: torch.device, threads: int | None) -> TorchBackend:
    if threads is not None:
        torch.set_num_threads(threads)
    encoder, step = (torchscript.load(bundle.read(name), device) for name in TORCHSCRIPT_GRAPHS)
    unbanned_step = copy.copy(step)  # which shares the weights
    unbanned_step.bans = torch.zeros(len(bundle.target), device=device)
    encode, take_step, score_all = map(torchscript.unoptimized, (encoder, step, unbanned_step))
    return TorchBackend(encode, take_step, score_all, token_counts(bundle), device)
