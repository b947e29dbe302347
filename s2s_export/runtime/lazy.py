"""Something large that is built at its first use."""

from collections.abc import Callable
from functools import cache
from threading import Lock


def lazy[T](build: Callable[[], T]) -> Callable[[], T]:
    """Built once. With functools.cache alone, each thread that asks meanwhile would build one too."""
    cached, lock = cache(build), Lock()

    def get() -> T:
        with lock:
            return cached()

    return get
