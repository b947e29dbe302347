"""A backend that keeps memory and state on the device, in padded shapes."""

import re
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from s2s_export.bundle.folder import StoredGraph
from s2s_export.errors import OutOfMemoryError, S2SError, first_line
from s2s_export.runtime.backend import EVERY_TOKEN, Candidates, Decoding, Ids, TokenCounts
from s2s_export.runtime.cuda.buffers import BoundStep, Buffers, Shape
from s2s_export.runtime.cuda.capture import Captures, CheckedStep
from s2s_export.runtime.cuda.provider import Gpu
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import START, UNKNOWN

_MOST_KEPT_SHAPES, _MOST_KEPT_BYTES = 32, 1 << 30
_OUT_OF_MEMORY = re.compile(
    "out of memory|failed to allocate|alloc_failed|available memory of", re.IGNORECASE
)


class _Station:
    """Buffers with their steps. One batch uses them at a time."""

    def __init__(self, buffers: Buffers) -> None:
        self.buffers, self.busy, self.kept = buffers, False, False
        self.steps: dict[tuple[int, int], CheckedStep] = {}

    def release(self) -> None:
        self.busy = False


class CudaBackend:
    """All device work is done by one thread, since a CUDA graph belongs to the thread that captured it."""

    def __init__(self, gpu: Gpu, encoder: StoredGraph, step: StoredGraph, counts: TokenCounts) -> None:
        self.counts, self._gpu = counts, gpu
        self._stations: dict[Shape, _Station] = {}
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
                self._stations.clear()  # safe, as their graphs' ids are never used again
                raise OutOfMemoryError(first_line(error)) from None
            raise

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        def start() -> Decoding:
            station = self._station(Shape.around(len(source), options.beam_size, source.shape[1]))
            decoding = _PaddedDecoding(self, station, source.shape, options.attention)
            station.busy = True
            weakref.finalize(decoding, station.release)
            station.buffers.encode(self.encoder, source, lengths)
            return decoding

        return self.call(start)

    def run_step(self, station: _Station, side: int, count: int) -> None:
        if (side, count) not in station.steps:
            captured = self.captures.bind(station.buffers, side, count) if station.kept else None
            plain = BoundStep(self.step, station.buffers, side, count)
            station.steps[side, count] = CheckedStep(plain, captured, self.captures)
        station.steps[side, count].run()

    def _station(self, shape: Shape) -> _Station:
        """The first shapes that come are kept and captured. Any other lasts for one batch."""
        if (kept := self._stations.get(shape)) and not kept.busy:
            return kept
        station = _Station(Buffers(self._gpu, self.step, shape, self.counts.vocabulary))
        size = sum(each.buffers.size_in_bytes for each in [station, *self._stations.values()])
        if not kept and len(self._stations) < _MOST_KEPT_SHAPES and size <= _MOST_KEPT_BYTES:
            self._stations[shape], station.kept = station, True
        return station


class _PaddedDecoding:
    """The search's lines and beams, mapped onto rows that never move. Spare rows compute for nothing."""

    def __init__(
        self, backend: CudaBackend, station: _Station, shape: tuple[int, ...], attention: bool
    ) -> None:
        self._backend, self._station, self._attention = backend, station, attention
        self._lines, self._source = np.arange(shape[0]), shape[1]
        self._rows = self._lines.copy()  # for each of the search's last rows, its flat row in the state
        self._side = 0

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        unsorted = count == EVERY_TOKEN and "distribution" in self._backend.step.output_names
        wanted = count if unsorted else self._backend.counts.limit(count)
        return self._backend.call(lambda: self._step(tokens, parents, wanted))

    def _step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        buffers, used = self._station.buffers, (self._lines, slice(tokens.shape[1]))
        for name, values, filler in [("tokens", tokens, START), ("parents", self._rows[parents], 0)]:
            padded = np.full(buffers.shape[:2], filler, np.int64)
            padded[used] = values
            buffers.inputs[name].update_inplace(padded)  # a bound host array would be copied only once
        self._backend.run_step(self._station, self._side, count)
        self._side = 1 - self._side
        self._rows = (self._lines[:, None] * buffers.shape.beam + np.arange(tokens.shape[1])).ravel()
        results = buffers.results(count)
        attention = results["attention"].numpy()[used][..., : self._source] if self._attention else None
        if count == EVERY_TOKEN:
            return Candidates(results["distribution"].numpy()[used], tokens[..., None][..., :0], attention)
        return Candidates(results["log_probs"].numpy()[used], results["candidates"].numpy()[used], attention)

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        self._lines[holes] = self._lines[movers]
        self._lines = self._lines[:size]

    def search_alone(self, beam_size: int, cap: int) -> None:
        """A Loop would wait for the host at each turn all the same."""
