"""The public face of the runtime."""

import os
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import FORMATS, Format
from s2s_export.errors import BundleError, DeviceError, InputError, OptionError, needs_extra
from s2s_export.runtime.backend import Backend
from s2s_export.runtime.devices import parse_gpu, usable_cores
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.translation import Translation

_STREAM_WINDOW = 2048  # enough lines to sort into even batches


class Translator:
    """Translates with a bundle, by default the shipped German-to-English one.

    The methods take a DecodeOptions, any of its fields by name, or both.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        exact: bool = False,
        backend: Format = "onnx",
        threads: int | None = None,
    ) -> None:
        if backend not in FORMATS:
            raise OptionError(f"backend must be onnx or torchscript, not {backend!r}")
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise OptionError(f"threads must be a whole number of at least 1, not {threads!r}")
        self.bundle = bundle = Bundle(path)
        if backend not in bundle.manifest.formats:
            raise BundleError(
                f"{bundle.folder} has no {backend} graphs: use the {bundle.manifest.formats[0]} backend, "
                f"or export it with --format {backend}"
            )
        int8 = backend == "onnx" and not exact and bundle.manifest.runs_int8
        if backend == "onnx":
            graphs, self.device = _open_onnx(bundle, device, int8)
            workers = (threads or usable_cores()) if self.device == "cpu" else 1
        else:
            graphs, self.device = _open_torchscript(bundle, device, threads)
            workers = 1  # PyTorch has threads of its own
        self.exact = not (int8 and self.device == "cpu")
        self.pipeline = Pipeline(bundle.spec, bundle.source, bundle.target, graphs, workers)

    def translate(self, text: str, options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any) -> Translation:
        return self.pipeline.translate([text], options.changed(changes))[0]

    def translate_batch(
        self, lines: Iterable[str], options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any
    ) -> list[Translation]:
        return list(self.translate_stream(lines, options, **changes))

    def translate_stream(
        self, lines: Iterable[str], options: DecodeOptions = DEFAULT_OPTIONS, **changes: Any
    ) -> Iterator[Translation]:
        """Lazy and in input order. It reads a bounded number of lines ahead."""
        if isinstance(lines, str | bytes):
            raise InputError("lines must be a list of strings; for one string, call translate")
        return self._stream(iter(lines), options.changed(changes))

    def _stream(self, lines: Iterator[str], options: DecodeOptions) -> Iterator[Translation]:
        number = 1
        while window := list(islice(lines, _STREAM_WINDOW)):
            yield from self.pipeline.translate(window, options, number)
            number += len(window)


def _open_onnx(bundle: Bundle, device: str, int8: bool) -> tuple[Backend, str]:
    from s2s_export.runtime.onnx_backend import open_onnx
    from s2s_export.runtime.ort import has_gpu

    gpu = parse_gpu(device)
    if gpu is not None and (device != "auto" or has_gpu()):
        try:
            return open_onnx(bundle, int8=False, gpu=gpu), f"cuda:{gpu}"  # int8 has no CUDA kernels
        except DeviceError as error:
            if device != "auto":
                raise
            warnings.warn(f"using the CPU, as {error}", stacklevel=3)
    return open_onnx(bundle, int8), "cpu"


def _open_torchscript(bundle: Bundle, device: str, threads: int | None) -> tuple[Backend, str]:
    with needs_extra("train"):
        from s2s_export.runtime.torch_backend import open_torchscript, torch_device

    place = torch_device(device)
    return open_torchscript(bundle, place, threads), str(place)
