"""What a forked child must not inherit. ONNX Runtime's sessions can crash it even as they are destroyed."""

import ctypes
import os
import weakref
from typing import Protocol


class Holder(Protocol):
    def _abandon(self) -> object:
        """Gives up its native objects, and returns them."""


_holders: weakref.WeakSet[Holder] = weakref.WeakSet()
_forked = False


def watch(holder: Holder) -> None:
    _holders.add(holder)


def is_forked() -> bool:
    return _forked


def _after_fork() -> None:
    global _forked
    _forked = True
    for holder in _holders:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder._abandon()))  # never freed, not even at exit


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
