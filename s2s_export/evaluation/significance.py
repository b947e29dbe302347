"""Tests whether two models differ by more than chance on the same lines."""

import numpy as np
from msgspec import Struct

from s2s_export.evaluation.metrics import Scorer

_TRIALS = 2000


class Difference(Struct, frozen=True):
    """How one metric differs between a model and its baseline."""

    baseline: float
    difference: float
    """This is the model's figure minus the baseline's."""
    interval: tuple[float, float]
    """This is the 95% confidence interval of the difference, from a paired bootstrap."""
    p_value: float
    """This is the chance of so large a difference between equally good models."""


def paired_test(model: Scorer, baseline: Scorer, metric: str) -> Difference:
    """The p-value comes from approximate randomization, which swaps the two outputs of random lines."""
    ours, theirs, rng = model.statistics(metric), baseline.statistics(metric), np.random.default_rng(0)
    our_sums, their_sums, gaps, lines = ours.sum(0), theirs.sum(0), theirs - ours, len(ours)

    def difference(first: np.ndarray, second: np.ndarray) -> float:
        return model.from_sums(metric, first) - model.from_sums(metric, second)

    swaps = (rng.integers(2, size=lines) @ gaps for _ in range(_TRIALS))
    by_chance = np.abs([difference(our_sums + moved, their_sums - moved) for moved in swaps])
    resamples = (np.bincount(rng.integers(lines, size=lines), minlength=lines) for _ in range(_TRIALS))
    low, high = np.percentile([difference(it @ ours, it @ theirs) for it in resamples], [2.5, 97.5]).tolist()
    found = difference(our_sums, their_sums)
    p_value = (int(np.sum(by_chance >= abs(found) - 1e-9)) + 1) / (_TRIALS + 1)
    return Difference(baseline.figure(metric), found, (low, high), p_value)
