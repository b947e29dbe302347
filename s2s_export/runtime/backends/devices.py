"""Device names, and the cores and GPUs that this process may use."""

import ctypes
import re
import sys
from functools import cache

from s2s_export.errors import OptionError


def parse_gpu(device: str) -> int | None:
    """Returns the index of the GPU that `device` would use, or None for the CPU."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if match is None:
        raise OptionError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    return None if device == "cpu" else int(match[1] or 0)


def gpu_count() -> int | None:
    """Asks the NVIDIA driver, which follows CUDA_VISIBLE_DEVICES. Returns None if there is no driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


@cache
def usable_cores() -> int:
    """Counts the cores within the process's affinity and its container's CPU quota."""
    from loky import cpu_count  # a slow import, which a single line need not wait for

    return int(cpu_count())
