"""From a Translator's settings to an open backend. Each library is imported only if it is chosen."""

import warnings
from dataclasses import replace
from typing import NamedTuple

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import FP16_GRAPHS, ONNX_GRAPHS, Format
from s2s_export.errors import BundleError, DeviceError, needs_extra
from s2s_export.runtime import forks
from s2s_export.runtime.backend import token_counts
from s2s_export.runtime.batching import GPU_LIMITS
from s2s_export.runtime.cuda import driver
from s2s_export.runtime.devices import parse_gpu
from s2s_export.runtime.lazy import lazy
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.workers import Workers


class Engine(NamedTuple):
    pipeline: Pipeline
    device: str
    exact: bool


def open_engine(bundle: Bundle, backend: Format, device: str, exact: bool, threads: int | None) -> Engine:
    """A fast form opens the exact graphs too, but only when something needs them."""
    bundle.preload(backend, exact)
    engine = _open(bundle, backend, device, exact, threads)
    if engine.exact:
        return engine
    place = engine.device
    on_demand = lazy(lambda: _open(bundle, backend, place, True, threads).pipeline)
    return engine._replace(pipeline=replace(engine.pipeline, exact=on_demand))


def _open(bundle: Bundle, backend: Format, device: str, exact: bool, threads: int | None) -> Engine:
    if backend not in bundle.manifest.formats:
        raise BundleError(
            f"{bundle.folder} has no {backend} graphs: use the {bundle.manifest.formats[0]} backend, "
            f"or export it with --format {backend}"
        )
    if backend == "torchscript":
        return _torchscript(bundle, device, threads)
    gpu = parse_gpu(device)
    if gpu is not None and (device != "auto" or driver.gpu_count()):
        try:
            return _onnx_on_gpu(bundle, gpu, exact)
        except DeviceError as error:
            if device != "auto":
                raise
            warnings.warn(f"using the CPU: {error}", stacklevel=1)  # from one place, so Python shows it once
    return _onnx_on_cpu(bundle, exact, threads)


def _onnx_on_cpu(bundle: Bundle, exact: bool, threads: int | None) -> Engine:
    from s2s_export.runtime.onnx_sessions import open_exact, open_int8

    if not exact and bundle.manifest.runs_int8:
        return Engine(Pipeline(bundle, open_int8(bundle, threads), Workers(threads)), "cpu", False)
    workers = Workers(threads, logits=len(bundle.target))
    return Engine(Pipeline(bundle, open_exact(bundle, threads), workers), "cpu", True)


def _onnx_on_gpu(bundle: Bundle, index: int, exact: bool) -> Engine:
    from s2s_export.runtime.cuda.backend import CudaBackend
    from s2s_export.runtime.cuda.provider import Gpu

    gpu, fp16 = Gpu(index), not exact and bundle.manifest.runs_fp16
    encoder, step = map(bundle.graph, FP16_GRAPHS if fp16 else ONNX_GRAPHS)
    backend = CudaBackend(gpu, encoder, step, token_counts(bundle))
    pipeline = Pipeline(bundle, backend, Workers(1, GPU_LIMITS, backend.call))
    return Engine(pipeline, f"cuda:{index}", not fp16)


def _torchscript(bundle: Bundle, device: str, threads: int | None) -> Engine:
    with needs_extra("train"):
        from s2s_export.runtime.torch_backend import open_torchscript, torch_device

    place = torch_device(device)
    if forks.is_forked():  # OpenMP hangs in a forked child that uses its parent's pool
        threads = 1
    workers = Workers(1, GPU_LIMITS if place.type == "cuda" else None)  # PyTorch has threads of its own
    return Engine(Pipeline(bundle, open_torchscript(bundle, place, threads), workers), str(place), True)
