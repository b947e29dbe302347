"""Opens the backend that a Translator's settings ask for. A library is imported only if it is chosen."""

import warnings
from typing import NamedTuple

from s2s_export.bundle import contract
from s2s_export.bundle.contract import Condition, Format, Graph
from s2s_export.bundle.folder import Bundle
from s2s_export.errors import DeviceError, needs_extra
from s2s_export.runtime import forks
from s2s_export.runtime.backends import devices
from s2s_export.runtime.backends.protocol import Backend, token_counts
from s2s_export.runtime.scheduler import GPU_LIMITS, Scheduler


class OpenBackend(NamedTuple):
    backend: Backend
    scheduler: Scheduler
    device: str
    exact: bool


def open_backend(
    bundle: Bundle, format: Format, device: str, exact: bool, threads: int | None
) -> OpenBackend:
    if format == "torchscript":
        return _open_torchscript(bundle, device, threads)
    gpu = devices.parse_gpu(device)
    if gpu is not None and (device != "auto" or devices.gpu_count()):
        try:
            return _open_cuda(bundle, gpu, exact)
        except DeviceError as error:
            if device != "auto":
                raise
            warnings.warn(f"using the CPU: {error}", stacklevel=1)  # from one place, so Python shows it once
    from s2s_export.runtime.backends.onnx import TableBackend

    graphs = bundle.manifest.variant("onnx", "cpu", exact)
    exact = graphs[0].precision == contract.EXACT
    scheduler = Scheduler(threads, logits=len(bundle.target) if exact else 0)
    return OpenBackend(TableBackend(bundle, graphs, threads), scheduler, "cpu", exact)


def _open_cuda(bundle: Bundle, index: int, exact: bool) -> OpenBackend:
    from s2s_export.runtime.backends.cuda.backend import CudaBackend
    from s2s_export.runtime.backends.cuda.provider import Gpu

    encoder, step = map(bundle.load, _general_pair(bundle.manifest.variant("onnx", "cuda", exact)))
    backend = CudaBackend(Gpu(index), encoder, step, token_counts(bundle), bundle.manifest.state)
    scheduler = Scheduler(1, GPU_LIMITS, backend.call)
    return OpenBackend(backend, scheduler, f"cuda:{index}", step.row.precision == contract.EXACT)


def _open_torchscript(bundle: Bundle, device: str, threads: int | None) -> OpenBackend:
    encoder, step = map(bundle.load, _general_pair(bundle.manifest.variant("torchscript", "any", True)))
    with needs_extra("train"):
        from s2s_export.runtime.backends.pytorch import open_torchscript, torch_device

    place = torch_device(device)
    if forks.is_forked():  # OpenMP hangs in a forked child that uses its parent's pool
        threads = 1
    backend = open_torchscript(encoder.content, step.content, token_counts(bundle), place, threads)
    scheduler = Scheduler(1, GPU_LIMITS if place.type == "cuda" else None)  # PyTorch has its own threads
    return OpenBackend(backend, scheduler, str(place), True)


def _general_pair(graphs: list[Graph]) -> list[Graph]:
    """Returns the encoder and the step that apply to every batch."""
    general = [graph for graph in graphs if graph.when == Condition()]
    return [next(it for it in general if it.role == role) for role in (contract.ENCODER, contract.STEP)]
