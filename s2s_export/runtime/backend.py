"""All that the search sees of a model: encode, then step."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Floats = NDArray[np.float32]


class Candidates(NamedTuple):
    """Each row's best next tokens, best first."""

    log_probs: Floats  # [batch, beam, count]
    tokens: Ids  # [batch, beam, count]
    attention: Floats | None = None  # [batch, beam, source]


class Decoding(Protocol):
    """One batch's encoder outputs and decoder state."""

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        """Feeds tokens [batch, beam] to the states that parents [batch, beam] name.

        A parent is a row of the previous step, counted through [batch * beam] as that step had them.
        At most `count` candidates come back, and never a banned token.
        """

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        """Moves the lines at `movers` to `holes`, then keeps the first `size` lines."""


class Backend(Protocol):
    def encode(self, source: Ids, lengths: Ids, attention: bool) -> Decoding:
        """Starts on source [batch, source], padded beyond lengths [batch]."""
