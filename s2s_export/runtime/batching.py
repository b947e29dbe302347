"""Lines of similar length, in batches that keep every worker busy."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from s2s_export.runtime.backend import Ids
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import PAD


class BatchLimits(NamedTuple):
    lines: int
    rows: int
    tokens: int
    padding: float = math.inf
    """In lines as long as the longest. More padding than this costs more than another batch's steps."""


GPU_LIMITS = BatchLimits(lines=256, rows=2048, tokens=16384)
_FEWEST_SHARED_LINES = 16
_MOST_LOGITS = 1 << 21
_WORKERS_PER_STEP_UP, _MOST_STEPS_UP = 4, 4


def cpu_limits(workers: int, logits: int | None = None) -> BatchLimits:
    """A small batch stays in the cache. Many workers get larger ones, as they share one Python lock.

    A step that makes all `logits` for each row in fp32 outgrows the cache anyway, and gains from more rows.
    """
    factor = min(math.ceil(workers / _WORKERS_PER_STEP_UP), _MOST_STEPS_UP)
    rows = max(160 * factor, min(480, _MOST_LOGITS // logits) if logits else 0)
    return BatchLimits(lines=96 * factor, rows=rows, tokens=2048 * factor, padding=6)


def pad(sequences: Sequence[Sequence[int] | Ids]) -> tuple[Ids, Ids]:
    """Ids [batch, longest] and lengths [batch]."""
    lengths = [len(sequence) for sequence in sequences]
    ids = np.full((len(lengths), max(lengths)), PAD, np.int64)
    for row, sequence in enumerate(sequences):
        ids[row, : lengths[row]] = sequence
    return ids, np.array(lengths, np.int64)


def plan_batches(
    lengths: Sequence[int],
    options: DecodeOptions,
    workers: int,
    limits: BatchLimits | None = None,
    room: Callable[[int], int] | None = None,
) -> list[list[int]]:
    """The indices of all lines that have tokens. Batches get lighter, so that workers end together.

    `room` says how many lines of a length fit in memory, which even `options.batch_size` may not exceed.
    """
    order = sorted((i for i, length in enumerate(lengths) if length), key=lengths.__getitem__, reverse=True)
    limits = limits or cpu_limits(workers)
    most = min(limits.lines, limits.rows // options.beam_size, math.ceil(len(order) / workers))
    batches, start = [], 0
    while start < len(order):
        size, longest = options.batch_size, lengths[order[start]]
        if not size:
            share = max(math.ceil((len(order) - start) / workers), _FEWEST_SHARED_LINES)
            fitting = order[start : start + max(1, min(most, share, limits.tokens // longest))]
            paddings = accumulate(longest - lengths[line] for line in fitting)
            size = bisect_right(list(paddings), limits.padding * longest)
        if room:
            size = min(size, max(1, room(longest)))
        batches.append(order[start : start + size])
        start += size
    return batches
