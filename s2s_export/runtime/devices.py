"""Device names and the number of cores."""

import functools
import re

from s2s_export.errors import OptionError


def parse_gpu(device: str) -> int | None:
    """The index of the GPU that `device` would use, or None for the CPU."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if match is None:
        raise OptionError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    return None if device == "cpu" else int(match[1] or 0)


@functools.cache
def usable_cores() -> int:
    """Within the process's affinity and its container's CPU quota."""
    from loky import cpu_count  # a slow import, which a single line need not wait for

    return int(cpu_count())
