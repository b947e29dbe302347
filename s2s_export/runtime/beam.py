"""The beam update, as a pure function on the array API: NumPy runs it, and ndonnx can trace it."""

from typing import Any

import numpy as np

HELD = 2.0**100
"""The score of a finished hypothesis, which keeps its place. -HELD marks a place with nothing in it."""


def is_live(scores: Any) -> Any:
    return abs(scores) < HELD


def hold_stopped(xp: Any, sums: Any, stops: Any) -> Any:
    """The next step's scores. An empty place stays empty."""
    return xp.where(stops & (sums > -HELD), xp.asarray(HELD, dtype=xp.float32), sums)


def holding_pattern(beam_size: int) -> Any:
    hold = np.full(beam_size, -HELD, np.float32)
    hold[0] = HELD
    return hold


def advance(
    xp: Any, scores: Any, log_probs: Any, candidates: Any, lines: Any, hold: Any, beam_size: int
) -> tuple[Any, ...]:
    """Keeps each line's best continuations.

    scores [batch, beam] float32: each prefix's summed log-probability, HELD or -HELD.
    log_probs [batch, beam, count] float32 and candidates [batch, beam, count] int64: its next tokens.
    lines [batch, 1] int64: 0, 1, 2, ...
    hold [beam_size] float32: HELD, then -HELD, so that a finished hypothesis has one continuation.

    Returns the choices (flat indices into candidates), their tokens and their sums, each [batch, new beam].
    """
    _, beam, count = candidates.shape
    if beam * count == 1:  # nothing to choose between
        return lines, candidates[:, :, 0], scores + log_probs[:, :, 0]
    scores = scores[:, :, None]
    sums = xp.where(scores == HELD, hold[:count], scores + log_probs)
    order = xp.argsort(-xp.reshape(sums, (-1, beam * count)), axis=1, stable=True)
    choices = order[:, : min(beam_size, beam * count)] + lines * (beam * count)
    return choices, _pick(xp, candidates, choices), _pick(xp, sums, choices)


def _pick(xp: Any, values: Any, choices: Any) -> Any:
    """Flat indices, since NumPy's take_along_axis is slower on arrays this small."""
    picked = xp.take(xp.reshape(values, (-1,)), xp.reshape(choices, (-1,)))
    return xp.reshape(picked, (-1, choices.shape[1]))
