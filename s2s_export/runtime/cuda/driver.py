"""What the NVIDIA driver says of this machine, whichever ONNX Runtime is installed."""

import ctypes
import sys


def gpu_count() -> int | None:
    """None where there is no driver. CUDA_VISIBLE_DEVICES counts."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
