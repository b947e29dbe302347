"""Scores given targets by stepping the decoder along them (teacher forcing)."""

from collections.abc import Sequence

import numpy as np

from s2s_export.runtime.backends.protocol import EVERY_TOKEN, Backend, pad
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.search.hypotheses import Hypothesis
from s2s_export.text.tokenizers import END, START


def score_targets(
    backend: Backend, sources: Sequence[list[int]], targets: Sequence[list[int]], options: DecodeOptions
) -> list[Hypothesis]:
    order = sorted(range(len(targets)), key=lambda line: -len(targets[line]))  # the last lines end first
    decoding = backend.encode(*pad([sources[line] for line in order]), options)
    ids, lengths = pad([[START, *targets[line], END] for line in order])
    log_probs = np.zeros((len(order), ids.shape[1] - 1), np.float32)  # [batch, time]
    attention = []
    for time in range(log_probs.shape[1]):
        rows = np.flatnonzero(lengths > time + 1)
        decoding.shrink(len(rows), [], [])
        found = decoding.step(ids[rows, time, None], rows[:, None], EVERY_TOKEN)
        log_probs[rows, time] = found.distribution()[rows, 0, ids[rows, time + 1]]
        if found.attention is not None:
            attention.append(found.attention[:, 0])

    results = {}
    for row, line in enumerate(order):
        length = len(targets[line]) + 1
        own = log_probs[row, :length].tolist()
        weights = [step[row] for step in attention[:length]]
        results[line] = Hypothesis([*targets[line], END], own, options.score(sum(own), length), weights)
    return [results[line] for line in range(len(order))]
