"""The one search. Greedy decoding is a beam of 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from s2s_export.runtime.backend import Backend, Candidates, Floats, Ids
from s2s_export.runtime.batching import pad
from s2s_export.runtime.beam import HELD, advance, is_live
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import END, START


class Hypothesis(NamedTuple):
    ids: list[int]
    """With the end token last, unless the cap came first."""
    log_probs: list[float]
    score: float
    attention: list[Floats]

    @property
    def truncated(self) -> bool:
        return self.ids[-1] != END


class _Ending(NamedTuple):
    """Where a hypothesis stopped. Endings compare as their hypotheses rank."""

    finished: bool
    score: float
    length: int
    choice: int


class _Step(NamedTuple):
    candidates: Candidates
    origins: Ids
    """For each row, the choice that it continues: a flat index into the previous step's candidates."""


def search(
    backend: Backend, sources: Sequence[Sequence[int]], caps: Sequence[int], options: DecodeOptions
) -> list[list[Hypothesis]]:
    """The n best hypotheses of each source, best first. Truncated ones rank below all finished ones."""
    decoding = backend.encode(*pad(sources), options.attention)
    lines = list(range(len(sources)))
    rows = parents = choices = np.arange(len(sources))[:, None]
    tokens = np.full(rows.shape, START)
    scores = np.zeros(rows.shape, np.float32)
    hold = np.full(options.beam_size, -HELD, np.float32)
    hold[0] = HELD
    endings: list[list[_Ending]] = [[] for _ in sources]
    steps: list[_Step] = []
    lowest_cap = min(caps)

    while True:
        candidates = decoding.step(tokens, parents, options.beam_size)
        steps.append(_Step(candidates, choices))
        choices, tokens, scores = advance(np, scores, *candidates[:2], rows, hold, options.beam_size)

        length = len(steps)
        stops = tokens == END
        if length >= lowest_cap:
            stops |= np.array([[caps[line] <= length] for line in lines])
        if np.count_nonzero(stops):
            stops &= is_live(np, scores)
            divisor = length**options.length_penalty
            for index in np.flatnonzero(stops).tolist():
                ending = tokens.item(index) == END, scores.item(index) / divisor, length, choices.item(index)
                endings[lines[index // stops.shape[1]]].append(_Ending(*ending))
            scores[stops] = HELD
            going = is_live(np, scores).any(axis=1).tolist()
            if not any(going):
                break
            if not all(going):
                kept, holes, movers = _fill_holes(going)
                decoding.shrink(len(kept), holes, movers)
                lines, rows = [lines[row] for row in kept], rows[: len(kept)]
                choices, tokens, scores = choices[kept], tokens[kept], scores[kept]
        parents = choices // candidates.tokens.shape[2]

    return [[_trace(steps, end) for end in sorted(ends, reverse=True)[: options.n_best]] for ends in endings]


def _fill_holes(going: list[bool]) -> tuple[list[int], list[int], list[int]]:
    """The rows that go on, once the last of them (the movers) have taken the places of ended ones."""
    kept = list(range(sum(going)))
    holes = [row for row in kept if not going[row]]
    movers = [row for row in range(len(kept), len(going)) if going[row]]
    for hole, mover in zip(holes, movers, strict=True):
        kept[hole] = mover
    return kept, holes, movers


def _trace(steps: list[_Step], ending: _Ending) -> Hypothesis:
    """Only the winners are read back, so no step has to copy prefixes."""
    ids, log_probs, attention = [], [], []
    choice = ending.choice
    for (step_log_probs, step_tokens, weights), origins in steps[ending.length - 1 :: -1]:
        ids.append(step_tokens.item(choice))
        log_probs.append(step_log_probs.item(choice))
        row = choice // step_tokens.shape[2]
        if weights is not None:
            attention.append(weights[divmod(row, weights.shape[1])])
        choice = origins.item(row)
    return Hypothesis(ids[::-1], log_probs[::-1], ending.score, attention[::-1])
