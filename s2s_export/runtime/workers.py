"""Sharing a job's lines out in batches."""

import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from s2s_export.errors import OutOfMemoryError
from s2s_export.runtime.batching import BatchLimits, cpu_limits, plan_batches
from s2s_export.runtime.devices import usable_cores
from s2s_export.runtime.memory import SEARCH_BUDGET
from s2s_export.runtime.options import DecodeOptions

type Work[T] = Callable[[list[int]], list[T]]
"""From the indices of a batch's lines to their results."""


@dataclass(frozen=True)
class Workers:
    threads: int | None = 1
    """None takes each core."""
    limits: BatchLimits | None = None
    """None suits a CPU."""
    call: Callable[[Callable[[], Any]], Any] = operator.call
    """Does a batch's work, on the backend's own thread if it has one."""
    logits: int | None = None
    """How many a CPU's step makes for each row in fp32, if it does."""

    def count(self, lines: int) -> int:
        return 1 if lines <= 1 else self.threads or usable_cores()

    def run[T](
        self, work: Work[T], lengths: Sequence[int], options: DecodeOptions, footprint: Callable[[int], int]
    ) -> dict[int, T]:
        """Each result by its line's index. A line of length 0 has none. `footprint`: bytes by length."""
        if len(lengths) == 1 and lengths[0]:  # planning would show in a single line's time
            return dict(enumerate(self._halving(work, [0])))
        count = min(self.count(len(lengths)), max(1, SEARCH_BUDGET // footprint(max(lengths, default=0))))
        limits = self.limits or cpu_limits(count, self.logits)
        batches = plan_batches(
            lengths, options, count, limits, lambda it: SEARCH_BUDGET // count // footprint(it)
        )
        if count == 1 or len(batches) <= 1:
            found = [self._halving(work, batch) for batch in batches]
        else:
            pool = ThreadPoolExecutor(count)  # the graphs run without the GIL
            try:
                found = list(pool.map(lambda batch: self._halving(work, batch), batches))
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a long batch
                raise
            pool.shutdown()
        return {
            line: result
            for pair in zip(batches, found, strict=True)
            for line, result in zip(*pair, strict=True)
        }

    def _halving[T](self, work: Work[T], batch: list[int]) -> list[T]:
        try:
            results: list[T] = self.call(lambda: work(batch))
            return results
        except OutOfMemoryError as error:
            if len(batch) == 1:
                raise OutOfMemoryError(
                    f"one line does not fit on the device ({error}): lower beam_size"
                ) from None
        # Outside the except block, whose error holds the batch's memory.
        middle = len(batch) // 2
        return self._halving(work, batch[:middle]) + self._halving(work, batch[middle:])
