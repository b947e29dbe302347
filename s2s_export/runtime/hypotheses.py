"""Reading hypotheses back from a search. Only the winners are read, so no step has to copy prefixes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from s2s_export.runtime.backend import Candidates, Floats, Ids
from s2s_export.text.tokenizers import END


class Hypothesis(NamedTuple):
    ids: list[int]
    """With the end token last, unless the cap came first."""
    log_probs: list[float]
    score: float
    attention: Sequence[Floats]

    @property
    def truncated(self) -> bool:
        return self.ids[-1] != END


class Ending(NamedTuple):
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
    def join(cls, steps: list[Candidates], origins: list[Ids]) -> "History":
        parts = [
            None if arrays[0] is None else np.concatenate(arrays, axis=None).reshape(-1, arrays[0].shape[2])
            for arrays in zip(*steps, strict=True)
        ]
        return cls(Candidates._make(parts), np.concatenate(origins, axis=None).tolist())

    def trace(self, ending: Ending) -> Hypothesis:
        (log_probs, tokens, attention), origins = self
        count, choices = tokens.shape[-1], [ending.choice]
        for _ in range(ending.length - 1):
            choices.append(origins[choices[-1] // count])
        path = np.array(choices[::-1])
        weights = () if attention is None else attention.reshape(-1, attention.shape[-1])[path // count]
        return Hypothesis(tokens.take(path).tolist(), log_probs.take(path).tolist(), ending.score, weights)
