"""Samples tokens with temperature, top-k and top-p."""

import numpy as np
from numpy.typing import NDArray

from s2s_export.runtime.backends.protocol import Ids
from s2s_export.runtime.options import DecodeOptions


def draw_order(
    log_probs: NDArray[np.float64], options: DecodeOptions, rng: np.random.Generator, count: int
) -> Ids:
    """Returns up to `count` draws without replacement from log_probs [vocabulary].

    Gumbel noise is drawn for each id, so rounding that reorders near ties does not change the result.
    """
    noise, scaled = rng.gumbel(size=len(log_probs)), log_probs / options.temperature
    if (options.top_k or options.top_p < 1) and scaled.max() > -np.inf:
        likeliest = -np.sort(-scaled)[: options.top_k or None]
        mass = np.cumsum(np.exp(likeliest - likeliest[0]))
        last = np.searchsorted(mass, options.top_p * mass[-1]) if options.top_p < 1 else -1
        scaled[scaled < likeliest[last]] = -np.inf
    noisy = scaled + noise
    best = np.argpartition(-noisy, count - 1)[:count]
    best = best[np.argsort(-noisy[best])]
    return best[noisy[best] > -np.inf]
