"""Lines of similar length, in batches that keep every worker busy."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from s2s_export.runtime.backend import Ids
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import PAD


class BatchLimits(NamedTuple):
    lines: int
    rows: int
    tokens: int
    shortest: float = 0
    """A line under this share of its batch's longest starts another batch, which saves padding."""


GPU_LIMITS = BatchLimits(lines=256, rows=2048, tokens=16384)
_FEWEST_ALIKE = 8
_WORKERS_PER_STEP_UP, _MOST_STEPS_UP = 4, 4


def cpu_limits(workers: int) -> BatchLimits:
    """A small batch stays in the cache. Many workers get larger ones, as they share one Python lock."""
    factor = min(math.ceil(workers / _WORKERS_PER_STEP_UP), _MOST_STEPS_UP)
    return BatchLimits(lines=96 * factor, rows=160 * factor, tokens=2048 * factor, shortest=0.8)


def pad(sequences: Sequence[Sequence[int] | Ids]) -> tuple[Ids, Ids]:
    """Ids [batch, longest] and lengths [batch]."""
    lengths = [len(sequence) for sequence in sequences]
    ids = np.full((len(lengths), max(lengths)), PAD, np.int64)
    for row, sequence in enumerate(sequences):
        ids[row, : lengths[row]] = sequence
    return ids, np.array(lengths, np.int64)


def plan_batches(
    lengths: Sequence[int], options: DecodeOptions, workers: int, limits: BatchLimits | None = None
) -> list[list[int]]:
    """The indices of all lines that have tokens. The longest come first, so that workers end together."""
    order = sorted((i for i, length in enumerate(lengths) if length), key=lengths.__getitem__, reverse=True)
    limits = limits or cpu_limits(workers)
    most = min(limits.lines, limits.rows // options.beam_size, math.ceil(len(order) / workers))
    batches, start = [], 0
    while start < len(order):
        size, longest = options.batch_size, lengths[order[start]]
        if not size:
            fitting = max(1, min(most, limits.tokens // longest))
            alike = sum(lengths[line] >= limits.shortest * longest for line in order[start : start + fitting])
            size = min(fitting, max(alike, _FEWEST_ALIKE))
        batches.append(order[start : start + size])
        start += size
    return batches
