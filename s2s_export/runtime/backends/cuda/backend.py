"""A backend that keeps memory and state on the device, in padded shapes."""

import re
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from s2s_export.bundle import contract
from s2s_export.bundle.folder import LoadedGraph
from s2s_export.errors import OutOfMemoryError, S2SError, first_line
from s2s_export.runtime.backends.cuda.buffers import BoundStep, Buffers, Shape
from s2s_export.runtime.backends.cuda.capture import Captures, CheckedStep
from s2s_export.runtime.backends.cuda.provider import Gpu
from s2s_export.runtime.backends.protocol import (
    EVERY_TOKEN,
    Candidates,
    Decoding,
    Ids,
    TokenCounts,
    shrink_lines,
)
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import START, UNKNOWN

_MAX_KEPT_SHAPES, _MAX_KEPT_BYTES = 32, 1 << 30
_OUT_OF_MEMORY = re.compile(
    "out of memory|failed to allocate|alloc_failed|available memory of", re.IGNORECASE
)


class _Workspace:
    """Buffers, and the steps that are bound to them. Only one batch uses them at a time."""

    def __init__(self, buffers: Buffers) -> None:
        self.buffers, self.busy, self.kept = buffers, False, False
        self.steps: dict[tuple[int, int], CheckedStep] = {}

    def release(self) -> None:
        self.busy = False


class CudaBackend:
    """All device work is done by one thread, since a CUDA graph belongs to the thread that captured it."""

    def __init__(
        self,
        gpu: Gpu,
        encoder: LoadedGraph,
        step: LoadedGraph,
        counts: TokenCounts,
        state_names: Sequence[str],
    ) -> None:
        self.counts, self._gpu, self._state_names = counts, gpu, state_names
        self._workspaces: dict[Shape, _Workspace] = {}
        self._own = threading.local()
        self._thread = ThreadPoolExecutor(1, "s2s-cuda", setattr, (self._own, "thread", True))
        self.encoder, self.step = self.call(lambda: (gpu.open(encoder), gpu.open(step)))
        self.captures = self.call(lambda: Captures(gpu, step))
        try:  # cuDNN loads late, so only a first run shows that it is missing
            self.encode(np.array([[UNKNOWN]]), np.array([1]), DecodeOptions())
        except Exception as error:
            raise gpu.failure(error) from error

    def call[T](self, work: Callable[[], T]) -> T:
        """Does `work` on the device's thread."""
        if not hasattr(self._own, "thread"):
            return self._thread.submit(self.call, work).result()
        try:
            return work()
        except S2SError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            if _OUT_OF_MEMORY.search(str(error)):
                self._workspaces.clear()  # safe, as their graphs' ids are never used again
                raise OutOfMemoryError(first_line(error)) from None
            raise

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        def start() -> Decoding:
            workspace = self._workspace(Shape.around(len(source), options.beam_size, source.shape[1]))
            decoding = _PaddedDecoding(self, workspace, source.shape, options.attention)
            workspace.busy = True
            weakref.finalize(decoding, workspace.release)
            workspace.buffers.encode(self.encoder, source, lengths)
            return decoding

        return self.call(start)

    def run_step(self, workspace: _Workspace, side: int, count: int) -> None:
        if (side, count) not in workspace.steps:
            captured = self.captures.bind(workspace.buffers, side, count) if workspace.kept else None
            plain = BoundStep(self.step, workspace.buffers, side, count)
            workspace.steps[side, count] = CheckedStep(plain, captured, self.captures)
        workspace.steps[side, count].run()

    def _workspace(self, shape: Shape) -> _Workspace:
        """Keeps and captures the first shapes that come. Any other workspace lasts for one batch."""
        if (kept := self._workspaces.get(shape)) and not kept.busy:
            return kept
        workspace = _Workspace(
            Buffers(self._gpu, self.step, shape, self.counts.vocabulary, self._state_names)
        )
        size = sum(each.buffers.size_in_bytes for each in [workspace, *self._workspaces.values()])
        if not kept and len(self._workspaces) < _MAX_KEPT_SHAPES and size <= _MAX_KEPT_BYTES:
            self._workspaces[shape], workspace.kept = workspace, True
        return workspace


class _PaddedDecoding(Decoding):
    """Maps the search's lines and beams onto rows that never move. Spare rows are computed and ignored."""

    def __init__(
        self, backend: CudaBackend, workspace: _Workspace, shape: tuple[int, ...], attention: bool
    ) -> None:
        self._backend, self._workspace, self._attention = backend, workspace, attention
        self._lines, self._source = np.arange(shape[0]), shape[1]
        self._rows = self._lines.copy()  # for each of the search's last rows, its flat row in the state
        self._side = 0

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        unsorted = count == EVERY_TOKEN and contract.DISTRIBUTION in self._backend.step.output_names
        wanted = count if unsorted else self._backend.counts.limit(count)
        return self._backend.call(lambda: self._step(tokens, parents, wanted))

    def _step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        buffers, used = self._workspace.buffers, (self._lines, slice(tokens.shape[1]))
        for name, values, filler in [
            (contract.TOKENS, tokens, START),
            (contract.PARENTS, self._rows[parents], 0),
        ]:
            padded = np.full(buffers.shape[:2], filler, np.int64)
            padded[used] = values
            buffers.inputs[name].update_inplace(padded)  # a bound host array would be copied only once
        self._backend.run_step(self._workspace, self._side, count)
        self._side = 1 - self._side
        self._rows = (self._lines[:, None] * buffers.shape.beam + np.arange(tokens.shape[1])).ravel()
        results = buffers.results(count)
        attention = (
            results[contract.ATTENTION].numpy()[used][..., : self._source] if self._attention else None
        )
        if count == EVERY_TOKEN:
            return Candidates(
                results[contract.DISTRIBUTION].numpy()[used], tokens[..., None][..., :0], attention
            )
        return Candidates(
            results[contract.LOG_PROBS].numpy()[used], results[contract.CANDIDATES].numpy()[used], attention
        )

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        self._lines = shrink_lines(self._lines, size, holes, movers)
