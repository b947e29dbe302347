"""Lines of similar length, in batches that keep every worker busy."""

import math
from collections.abc import Sequence

import numpy as np

from s2s_export.runtime.backend import Ids
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import PAD

_MOST_LINES = 32
_MOST_ROWS = 160
_MOST_TOKENS = 2048


def pad(sequences: Sequence[Sequence[int] | Ids]) -> tuple[Ids, Ids]:
    """Ids [batch, longest] and lengths [batch]."""
    lengths = [len(sequence) for sequence in sequences]
    ids = np.full((len(lengths), max(lengths)), PAD, np.int64)
    for row, sequence in enumerate(sequences):
        ids[row, : lengths[row]] = sequence
    return ids, np.array(lengths, np.int64)


def plan_batches(lengths: Sequence[int], options: DecodeOptions, workers: int) -> list[list[int]]:
    """The indices of all lines that have tokens. The longest come first, so that workers end together."""
    order = sorted((i for i, length in enumerate(lengths) if length), key=lengths.__getitem__, reverse=True)
    most = min(_MOST_LINES, _MOST_ROWS // options.beam_size, math.ceil(len(order) / workers))
    batches, start = [], 0
    while start < len(order):
        size = options.batch_size or max(1, min(most, _MOST_TOKENS // lengths[order[start]]))
        batches.append(order[start : start + size])
        start += size
    return batches
