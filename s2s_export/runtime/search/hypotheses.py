"""Reads hypotheses back from a search. Only the winners are read, so no step has to copy prefixes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from s2s_export.runtime.backends.protocol import Candidates, Floats, Ids
from s2s_export.text.tokenizers import END


class Hypothesis(Struct, gc=False):  # each line makes several, and a Struct is the fastest to make
    ids: list[int]
    """The end token comes last, unless the length cap came first."""
    log_probs: list[float]
    score: float
    attention: Sequence[Floats]

    @property
    def truncated(self) -> bool:
        return self.ids[-1] != END


class Ending(Struct, order=True, gc=False):
    """Where a hypothesis stopped. A greater ending belongs to a better hypothesis."""

    finished: bool
    score: float
    length: int
    choice: int


class History(NamedTuple):
    """All that a search has chosen. A choice is a flat index into the candidates of all its steps."""

    steps: list[Candidates]
    origins: list[Ids]
    """For each row of each step, this is the choice that the row continues."""
    endings: list[list[Ending]]
    """Each line has a list."""

    def trace(self, endings: Sequence[Ending]) -> Iterator[Hypothesis]:
        log_probs, tokens, attention = zip(*self.steps, strict=True)
        origins, count, choices = _flat(self.origins).tolist(), tokens[0].shape[-1], []
        for ending in reversed(endings):
            choice = ending.choice
            for _ in range(ending.length):
                choices.append(choice)
                choice = origins[choice // count]
        paths = np.array(choices[::-1], np.int64)  # all hypotheses in a row, so that NumPy is called once
        ids, values = _flat(tokens).take(paths).tolist(), _flat(log_probs).take(paths).tolist()
        weights: Any = ()
        if attention[0] is not None:
            weights = _flat(attention).reshape(-1, attention[0].shape[-1])[paths // count]
        start = 0
        for ending in endings:
            own = slice(start, start := start + ending.length)
            yield Hypothesis(ids[own], values[own], ending.score, weights[own])


def _flat(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(arrays, axis=None)
