"""Timing that the benchmarks share."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

MULTI30K = Path(__file__).parent.parent / "exported" / "multi30k"
"""The peers were trained on the same data as this bundle."""


class Rate(NamedTuple):
    by_round: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.by_round)

    def over(self, other: Rate) -> float:
        """The median of each round's own ratio, since a shared machine's speed can halve between rounds."""
        return statistics.median(
            ours / theirs for ours, theirs in zip(self.by_round, other.by_round, strict=True)
        )

    def __str__(self) -> str:
        figures = self.median, min(self.by_round), max(self.by_round)
        return "{1:,.{0}f} ({2:,.{0}f} to {3:,.{0}f})".format(int(self.median < 30), *figures)


def rates_in_turns(work: dict[str, Callable[[], object]], items: int, rounds: int) -> dict[str, Rate]:
    """Items a second. Contenders take turns, so that a drift of the machine's speed falls on all alike."""
    rates: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, run in work.items():
            time.sleep(0.05)  # the last one's threads may still be spinning
            start = time.perf_counter()
            run()
            rates[name].append(items / (time.perf_counter() - start))
    return {name: Rate(found) for name, found in rates.items()}


def fastest(settings: dict[str, Callable[[list[str]], object]], lines: list[str]) -> str:
    """A heat for all settings, then a final for the best three. A sample would mislead on the batch size."""
    for kept, rounds in [(3, 1), (1, 2)]:
        if len(settings) > kept:
            for translate in settings.values():
                translate(lines[:1])
            work = {name: partial(go, lines) for name, go in settings.items()}
            rates = rates_in_turns(work, len(lines), rounds)
            settings = {
                name: settings[name] for name in sorted(rates, key=lambda it: rates[it].median)[-kept:]
            }
    return next(iter(settings))


def run_process(command: list[object], status: int = 0) -> float:
    """Returns its peak memory in MB. A small parent starts it, as a child inherits its parent's peak."""
    parent = (
        "import resource, subprocess, sys;"
        f"assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode == {status};"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-Sc", parent, *map(str, command)]))
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
