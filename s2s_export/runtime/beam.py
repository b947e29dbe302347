"""The beam update, as a pure function on the array API: NumPy runs it, and ndonnx can trace it."""

from typing import Any

HELD = 1e30
"""The score of a finished hypothesis, which keeps its place. -HELD marks a place with nothing in it."""


def is_live(xp: Any, scores: Any) -> Any:
    return xp.abs(scores) < HELD


def advance(
    xp: Any, scores: Any, log_probs: Any, candidates: Any, hold: Any, beam_size: int
) -> tuple[Any, ...]:
    """Keeps each line's best continuations.

    scores [batch, beam] float32: each prefix's summed log-probability, HELD or -HELD.
    log_probs [batch, beam, count] float32 and candidates [batch, beam, count] int64: its next tokens.
    hold [count] float32: HELD, then -HELD, so that a finished hypothesis has one continuation.

    Returns the choices (indices into [beam * count]), their tokens and their sums, each [batch, new beam].
    """
    scores = scores[:, :, None]
    sums = xp.where(scores == HELD, hold, scores + log_probs)
    flat = (-1, candidates.shape[1] * candidates.shape[2])
    sums = xp.reshape(sums, flat)
    choices = xp.argsort(-sums, axis=1, stable=True)[:, : min(beam_size, flat[1])]
    tokens = xp.take_along_axis(xp.reshape(candidates, flat), choices, axis=1)
    return choices, tokens, xp.take_along_axis(sums, choices, axis=1)
