"""Steps as CUDA graphs, each trusted only after it has matched the plain path."""

import itertools

import numpy as np

from s2s_export.bundle.folder import LoadedGraph
from s2s_export.errors import DeviceError
from s2s_export.runtime.backends.cuda.buffers import BoundStep, Buffers
from s2s_export.runtime.backends.cuda.provider import Gpu
from s2s_export.runtime.backends.session import Session

_MAX_GRAPHS = 96  # ONNX Runtime frees none while its session lives
_CHECKED_RUNS = 2  # the run that captures, and a bare replay on other inputs


class Captures:
    """One failure of any kind ends all use of CUDA graphs."""

    def __init__(self, gpu: Gpu, step: LoadedGraph) -> None:
        self._graph_ids = itertools.count(1)
        self.trusted = 0
        try:
            self._session: Session | None = gpu.open(step, capture=True)
        except DeviceError:
            self._session = None

    @property
    def enabled(self) -> bool:
        return self._session is not None

    def give_up(self) -> None:
        self._session, self.trusted = None, 0

    def bind(self, buffers: Buffers, side: int, count: int) -> BoundStep | None:
        graph_id = next(self._graph_ids)
        if self._session is None or graph_id > _MAX_GRAPHS:
            return None
        return BoundStep(self._session, buffers, side, count, graph_id)


class CheckedStep:
    def __init__(self, plain: BoundStep, captured: BoundStep | None, captures: Captures) -> None:
        self._plain, self._captured, self._captures = plain, captured, captures
        self._checks_left = _CHECKED_RUNS

    def run(self) -> None:
        if self._captured is None or not self._captures.enabled:
            self._plain.run()
        elif not self._checks_left:
            self._captured.run()
        elif self._matches(self._captured):
            self._checks_left -= 1
            self._captures.trusted += not self._checks_left
        else:
            self._captures.give_up()

    def _matches(self, captured: BoundStep) -> bool:
        """The plain step runs last, so that its results stand."""
        try:
            captured.run()
            replayed = [buffer.numpy().copy() for buffer in captured.outputs.values()]
        except Exception:  # ONNX Runtime's errors share no narrower base
            replayed = None
        self._plain.run()
        expected = (buffer.numpy() for buffer in self._plain.outputs.values())
        return replayed is not None and all(map(np.array_equal, replayed, expected, strict=True))
