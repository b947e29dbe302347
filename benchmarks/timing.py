"""Timing that the benchmarks share."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Rate(NamedTuple):
    median: float
    lowest: float
    highest: float

    def __str__(self) -> str:
        return f"{self.median:,.0f} ({self.lowest:,.0f} to {self.highest:,.0f})"


def rates_in_turns(work: dict[str, Callable[[], object]], items: int, rounds: int) -> dict[str, Rate]:
    """Items a second. Contenders take turns, so that a drift of the machine's speed falls on all alike."""
    rates: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, run in work.items():
            time.sleep(0.05)  # the last one's threads may still be spinning
            start = time.perf_counter()
            run()
            rates[name].append(items / (time.perf_counter() - start))
    return {name: Rate(statistics.median(found), min(found), max(found)) for name, found in rates.items()}
