"""Where PyTorch keeps TorchScript, which it is retiring. No other module touches torch.jit."""

import io
import pkgutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from s2s_export.errors import TorchScriptError, first_line

LOCATIONS = {
    "script": "torch.jit._script:script",
    "save": "torch.jit._script:RecursiveScriptModule.save_to_buffer",
    "load": "torch.jit._serialization:load",
    "optimized_execution": "torch.jit:optimized_execution",
    "is_scripting": "torch.jit:is_scripting",
}
_ADVICE = "use ONNX, or install torch 2.16"


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(LOCATIONS[name])
    except ImportError, AttributeError:
        return None


# The compiler knows this function by identity and skips the code that it guards, so it cannot be wrapped.
is_scripting = _find("is_scripting") or (lambda: False)


def require() -> None:
    if not all(map(_find, LOCATIONS)):
        raise TorchScriptError(f"torch {torch.__version__} has no TorchScript: {_ADVICE}")


def compile_to_archive(module: torch.nn.Module) -> bytes:
    """Scripts the module, because a trace would fix the device and the number of candidates."""
    with _guarded("write"):
        archive: bytes = _find("save")(_find("script")(module))
    load(archive, torch.device("cpu"))  # an archive that this torch cannot load could not be checked
    return archive


def load(archive: bytes, device: torch.device) -> torch.nn.Module:
    with _guarded("load"):
        module: torch.nn.Module = _find("load")(io.BytesIO(archive), device)
    return module


def unoptimized(module: torch.nn.Module) -> Callable[..., Any]:
    """The profiling executor would recompile for each new shape, and ours change at most calls."""
    optimized_execution = _find("optimized_execution")

    def run(*inputs: Any) -> Any:
        with optimized_execution(False):
            return module(*inputs)

    return run


@contextmanager
def _guarded(action: str) -> Iterator[None]:
    require()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"`torch\.jit\.\w+` is not supported", FutureWarning)
            yield
    except Exception as error:  # torch says that it "may break", and not with which errors
        raise TorchScriptError(
            f"torch {torch.__version__} cannot {action} this TorchScript ({first_line(error)}): {_ADVICE}"
        ) from error
