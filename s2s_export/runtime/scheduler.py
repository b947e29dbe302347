"""Groups lines of similar length into batches, and runs the batches on a thread pool."""

import math
import operator
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, cast

from s2s_export.errors import OutOfMemoryError
from s2s_export.runtime.backends.devices import usable_cores
from s2s_export.runtime.memory import SEARCH_BUDGET
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions

type Work[T] = Callable[[list[int]], list[T]]
"""Such a function takes the indices of a batch's lines and returns their results."""


class BatchLimits(NamedTuple):
    lines: int
    rows: int
    tokens: int
    padding: float = math.inf
    """The unit is the batch's longest line. More padding would cost more than another batch's steps."""


GPU_LIMITS = BatchLimits(lines=256, rows=2048, tokens=16384)
_MIN_LINES_PER_THREAD = 16
_MAX_LOGITS = 1 << 21


def cpu_limits(threads: int, logits: int = 0) -> BatchLimits:
    """A small batch stays in the cache, but many threads need larger ones, because they share the GIL.

    A step that computes all `logits` for each row outgrows the cache anyway, and gains from more rows.
    """
    factor = min(math.ceil(threads / 4), 4)
    rows = max(160 * factor, min(480, _MAX_LOGITS // logits) if logits else 0)
    return BatchLimits(lines=96 * factor, rows=rows, tokens=2048 * factor, padding=6)


def plan_batches(
    lengths: Sequence[int],
    options: DecodeOptions = DEFAULT_OPTIONS,
    threads: int = 1,
    limits: BatchLimits | None = None,
    room: Callable[[int], int] | None = None,
) -> list[list[int]]:
    """Returns the indices of all lines that have tokens. Batches get lighter, so threads end together.

    `room` says how many lines of a length fit in memory, which even `options.batch_size` may not exceed.
    """
    order = sorted((i for i, length in enumerate(lengths) if length), key=lengths.__getitem__, reverse=True)
    limits = limits or cpu_limits(threads)
    most = min(limits.lines, limits.rows // options.beam_size, math.ceil(len(order) / threads))
    batches, start = [], 0
    while start < len(order):
        size, longest = options.batch_size, lengths[order[start]]
        if not size:
            share = max(math.ceil((len(order) - start) / threads), _MIN_LINES_PER_THREAD)
            fitting = order[start : start + max(1, min(most, share, limits.tokens // longest))]
            paddings = accumulate(longest - lengths[line] for line in fitting)
            size = bisect_right(list(paddings), limits.padding * longest)
        if room:
            size = min(size, max(1, room(longest)))
        batches.append(order[start : start + size])
        start += size
    return batches


@dataclass
class Scheduler:
    threads: int | None = 1
    """None means one for each core."""
    limits: BatchLimits | None = None
    """None means `cpu_limits`."""
    call: Callable[[Callable[[], Any]], Any] = operator.call
    """This runs a batch's work, on the backend's own thread if it has one."""
    logits: int = 0
    """This is the size of the vocabulary, if a step on the CPU scores all of it in fp32."""

    def thread_count(self, lines: int) -> int:
        return 1 if lines <= 1 else self.threads or usable_cores()

    def run[T](
        self, work: Work[T], lengths: Sequence[int], options: DecodeOptions, footprint: Callable[[int], int]
    ) -> dict[int, T]:
        """Returns the results by line index, without lines of length 0. `footprint` gives bytes by length."""
        if len(lengths) == 1 and lengths[0]:  # planning would show in a single line's time
            return dict(enumerate(self._run_batch(work, [0])))
        threads = self.thread_count(len(lengths))
        threads = min(threads, max(1, SEARCH_BUDGET // footprint(max(lengths, default=0))))
        limits, budget = self.limits or cpu_limits(threads, self.logits), SEARCH_BUDGET // threads
        waiting = deque(plan_batches(lengths, options, threads, limits, lambda it: budget // footprint(it)))
        results: dict[int, T] = {}

        def take_batches() -> None:
            try:
                while batch := _next_batch(waiting):
                    results.update(zip(batch, self._run_batch(work, batch), strict=True))
            finally:
                waiting.clear()  # after an error or Ctrl-C, the other threads stop too

        # The calling thread takes batches too, so a small call never waits behind a large one.
        helpers = [self._pool.submit(take_batches) for _ in range(min(threads, len(waiting)) - 1)]
        take_batches()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        """Its threads end when the scheduler is freed. The graphs run without the GIL."""
        return ThreadPoolExecutor((self.threads or usable_cores()) - 1, "s2s")

    def _run_batch[T](self, work: Work[T], batch: list[int]) -> list[T]:
        try:
            return cast(list[T], self.call(lambda: work(batch)))
        except OutOfMemoryError as error:
            if len(batch) == 1:
                message = f"one line does not fit on the device ({error}): lower beam_size"
                raise OutOfMemoryError(message) from None
        # The halves run outside the except block, whose error holds the batch's memory.
        middle = len(batch) // 2
        return self._run_batch(work, batch[:middle]) + self._run_batch(work, batch[middle:])


def _next_batch(waiting: deque[list[int]]) -> list[int]:
    try:
        return waiting.popleft()
    except IndexError:
        return []
