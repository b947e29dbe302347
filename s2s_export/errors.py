"""Every error that a user can cause. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class S2SError(Exception):
    """The base of all our errors."""


class InputError(S2SError, ValueError):
    """Text or a corpus that cannot be used."""


class OptionError(S2SError, ValueError):
    """An option or a recipe that cannot hold."""


class BundleError(S2SError):
    """A bundle or a run that is missing, broken or too new."""


class CheckpointError(S2SError):
    """Another toolkit's model that cannot be read safely, or run exactly."""


class DeviceError(S2SError):
    """A device that was asked for and cannot be used."""


class OutOfMemoryError(DeviceError):
    """A batch that does not fit on its device."""


class ParityError(S2SError):
    """Exported graphs that do not give PyTorch's results."""


class TorchScriptError(S2SError):
    """TorchScript that the installed torch cannot write or load."""


class TrainingError(S2SError):
    """A training that cannot go on."""


class MissingExtraError(S2SError, ImportError):
    """A library that only an optional extra installs."""


def first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import into the command that fixes it."""
    try:
        yield
    except ModuleNotFoundError as error:
        from importlib.metadata import distributions  # slow to import

        # Beside onnxruntime, the default install would add onnxruntime-gpu, which overwrites its files.
        project = "./slim" if any(distributions(name="onnxruntime")) else "."
        raise MissingExtraError(
            f'{error.name} is not installed: run pip install "{project}[{extra}]" in a clone of s2s-export'
        ) from error
