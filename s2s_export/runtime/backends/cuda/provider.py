"""Sessions and buffers on one GPU. Each obstacle raises an error that says how to fix it."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import DTypeLike

from s2s_export.bundle.folder import LoadedGraph
from s2s_export.errors import BundleError, DeviceError, first_line
from s2s_export.runtime import forks
from s2s_export.runtime.backends import devices
from s2s_export.runtime.backends.session import ONLY_FATAL_LOGS, Session, open_session

CUDA = "CUDAExecutionProvider"

Buffer = Any


class Gpu:
    kind = "cuda"

    def __init__(self, index: int) -> None:
        self.index = index
        if CUDA not in onnxruntime.get_available_providers():
            raise DeviceError(
                # The two share their files, so removing only one would break the other.
                "this ONNX Runtime has no CUDA: on Linux or Windows, run `pip uninstall -y onnxruntime "
                'onnxruntime-gpu s2s-export`, then `pip install ".[cuda]"` in a clone of s2s-export'
            )
        count = devices.gpu_count()
        if count is None:
            raise DeviceError(
                f"cannot use cuda:{index}, as there is no NVIDIA driver: install one, or use the cpu device"
            )
        if count == 0 and forks.is_forked():
            raise DeviceError('CUDA does not survive a fork: start the processes with "spawn"')
        if index >= count:
            raise DeviceError(
                f"cannot use cuda:{index}, as the driver finds {count} GPUs, numbered from 0: "
                "check nvidia-smi and CUDA_VISIBLE_DEVICES"
            )
        onnxruntime.set_default_logger_severity(ONLY_FATAL_LOGS)  # providers do not log through the session
        with redirect_stdout(io.StringIO()):  # it prints its failures, which would land among translations
            onnxruntime.preload_dlls()

    def open(self, graph: LoadedGraph, capture: bool = False) -> Session:
        settings = {"device_id": self.index, "use_tf32": 0, "enable_cuda_graph": int(capture)}
        try:
            session = open_session(graph, accelerator=(CUDA, settings))
        except BundleError as error:  # the file has passed its checksum, so the fault is the device's
            raise self.failure(error.__cause__) from error
        if CUDA not in session.get_providers():  # a provider's failure to load is only logged
            raise self.failure("its provider did not load")
        return session

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        return onnxruntime.OrtValue.ortvalue_from_shape_and_type(
            shape, np.dtype(dtype).type, self.kind, self.index
        )

    def failure(self, cause: object) -> DeviceError:
        return DeviceError(
            f"ONNX Runtime cannot use cuda:{self.index} ({first_line(cause)}): it needs the CUDA and cuDNN "
            'libraries that pip install ".[cuda]" brings, and a driver that is new enough for them'
        )
