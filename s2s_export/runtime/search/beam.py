"""The beam update and the rule that ends a search, as pure functions on the array API.

NumPy runs them on the host, and export traces them into search graphs. `xp` is the array library.
"""

from typing import Any

import numpy as np

from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import END

HELD = 2.0**100
"""A finished hypothesis gets this score, which keeps its place in the beam. -HELD marks an empty place."""


def is_live(scores: Any) -> Any:
    return abs(scores) < HELD


def holding_pattern(beam_size: int) -> Any:
    """Returns [HELD, -HELD, ...], which gives a finished hypothesis exactly one continuation."""
    hold = np.full(beam_size, -HELD, np.float32)
    hold[0] = HELD
    return hold


def advance(xp: Any, scores: Any, log_probs: Any, candidates: Any, lines: Any, hold: Any) -> tuple[Any, ...]:
    """Keeps each line's best continuations.

    scores [batch, beam] float32: each prefix's summed log-probability, or HELD or -HELD.
    log_probs [batch, beam, count] float32 and candidates [batch, beam, count] int64: its next tokens.
    lines [batch, 1] int64: 0, 1, 2, ...
    hold [new beam] float32: the `holding_pattern`.

    Returns the choices (flat indices into candidates), their tokens and their sums, each [batch, new beam].
    """
    _, beam, count = candidates.shape
    if beam * count == 1:  # there is nothing to choose between
        return lines, candidates[:, :, 0], scores + log_probs[:, :, 0]
    scores = scores[:, :, None]
    sums = xp.where(scores == HELD, hold[:count], scores + log_probs)
    order = xp.argsort(-xp.reshape(sums, (-1, beam * count)), axis=1, stable=True)
    choices = order[:, : min(hold.shape[0], beam * count)] + lines * (beam * count)
    return choices, _pick(xp, candidates, choices), _pick(xp, sums, choices)


def find_stops(xp: Any, tokens: Any, sums: Any, at_cap: Any, options: DecodeOptions) -> Any:
    """Returns [batch, beam] bool: where a hypothesis stops, given the results of `advance`.

    It stops at the end token, and where at_cap [batch, 1] is true (None means nowhere). With `stop_early`,
    a whole line stops once its `n_best` best places and its likeliest new hypothesis have all finished.
    """
    stops = tokens == END
    if options.stop_early:
        held, ranks = sums == HELD, xp.arange(sums.shape[1])  # held places come first
        needed = (ranks < options.n_best) | (ranks <= xp.count_nonzero(held, axis=1, keepdims=True))
        stops = stops | ~_any(xp, needed & ~held & ~(stops & is_live(sums)))
    return stops if at_cap is None else stops | at_cap


def hold_stopped(xp: Any, sums: Any, stops: Any) -> tuple[Any, Any]:
    """Returns the next step's scores [batch, beam], and [batch, 1] bool: whether each line goes on."""
    if sums.shape[1] == 1:  # the line ends with its one hypothesis
        return sums, ~stops
    scores = xp.where(stops & (sums > -HELD), xp.asarray(HELD, dtype=xp.float32), sums)
    return scores, _any(xp, is_live(scores))


def _any(xp: Any, mask: Any) -> Any:
    """Reduces over the beam by counting, because opset 18 has no reduction of booleans."""
    return xp.count_nonzero(mask, axis=1, keepdims=True) > 0


def _pick(xp: Any, values: Any, choices: Any) -> Any:
    """Uses flat indices, because NumPy's take_along_axis is slower on arrays this small."""
    picked = xp.take(xp.reshape(values, (-1,)), xp.reshape(choices, (-1,)))
    return xp.reshape(picked, (-1, choices.shape[1]))
