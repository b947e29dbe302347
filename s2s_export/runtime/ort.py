"""ONNX Runtime sessions, set up our way."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import onnxruntime

from s2s_export.errors import BundleError, DeviceError

_CUDA = "CUDAExecutionProvider"
_ONLY_FATAL_LOGS = 4  # errors reach us as exceptions, and the runtime prints nothing

Session = Any


class _Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    def run(self, outputs: list[str] | None, feeds: dict[str, Any]) -> Any:
        """Skips Python's checks of the feeds, which slow a small step. The native call has its own."""
        return self._sess.run(outputs or [output.name for output in self.get_outputs()], feeds, None)


def has_gpu() -> bool:
    """get_available_providers() would prove nothing: it lists what was compiled in."""
    return any(device.ep_name == _CUDA for device in onnxruntime.get_ep_devices())


def open_session(graph: Path | bytes, gpu: int | None = None) -> Session:
    options = onnxruntime.SessionOptions()
    # Each worker thread runs a batch of its own, so a session needs no pool to spin beside them.
    options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL_LOGS
    providers: list[Any] = ["CPUExecutionProvider"]
    if gpu is not None:
        _load_cuda_libraries()
        providers.insert(0, (_CUDA, {"device_id": gpu, "use_tf32": 0}))
    try:
        session = _Session(graph, options, providers, enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        if gpu is not None:
            raise cuda_failure(gpu, error) from error
        raise BundleError(f"ONNX Runtime cannot load the graph: {_first_line(error)}") from error
    if gpu is not None and _CUDA not in session.get_providers():  # a provider's failure is only logged
        raise cuda_failure(gpu, "its provider did not load")
    return session


def cuda_failure(gpu: int, cause: object) -> DeviceError:
    return DeviceError(
        f"ONNX Runtime cannot use cuda:{gpu} ({_first_line(cause)}): check that nvidia-smi lists that GPU, "
        'and run pip install ".[cuda]" in a clone of s2s-export'
    )


def _load_cuda_libraries() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("this ONNX Runtime has no CUDA: uninstall onnxruntime and install onnxruntime-gpu")
    onnxruntime.set_default_logger_severity(_ONLY_FATAL_LOGS)  # providers do not log through the session
    with redirect_stdout(io.StringIO()):  # it prints its failures, which would land among translations
        onnxruntime.preload_dlls()


def _first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0]
