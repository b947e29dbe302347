"""Reading hypotheses back from a search. Only the winners are read, so no step has to copy prefixes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from s2s_export.runtime.backend import Candidates, Floats, Ids
from s2s_export.text.tokenizers import END


class Hypothesis(Struct, gc=False):  # as each line makes some, and a Struct is the quickest to make
    ids: list[int]
    """With the end token last, unless the cap came first."""
    log_probs: list[float]
    score: float
    attention: Sequence[Floats]

    @property
    def truncated(self) -> bool:
        return self.ids[-1] != END


class Ending(Struct, order=True, gc=False):
    """Where a hypothesis stopped. Endings compare as their hypotheses rank."""

    finished: bool
    score: float
    length: int
    choice: int


class History(NamedTuple):
    """A choice is a flat index into `candidates`."""

    candidates: Candidates
    """Of all steps' rows in turn. Only the last axis counts."""
    origins: list[int]
    """For each row, the choice that it continues."""

    @classmethod
    def join(cls, steps: list[Candidates], origins: list[Ids]) -> History:
        parts = [
            None if arrays[0] is None else np.concatenate(arrays, axis=None).reshape(-1, arrays[0].shape[2])
            for arrays in zip(*steps, strict=True)
        ]
        return cls(Candidates._make(parts), np.concatenate(origins, axis=None).tolist())

    def trace(self, endings: Sequence[Ending]) -> Iterator[Hypothesis]:
        (log_probs, tokens, attention), origins = self
        count, choices = tokens.shape[-1], []
        for ending in reversed(endings):
            choice = ending.choice
            for _ in range(ending.length):
                choices.append(choice)
                choice = origins[choice // count]
        paths = np.array(choices[::-1], np.int64)  # one after another, so that NumPy is called once for all
        ids, values = tokens.take(paths).tolist(), log_probs.take(paths).tolist()
        weights = () if attention is None else attention.reshape(-1, attention.shape[-1])[paths // count]
        start = 0
        for ending in endings:
            own = slice(start, start := start + ending.length)
            yield Hypothesis(ids[own], values[own], ending.score, weights[own])
