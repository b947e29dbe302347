"""All that the search sees of a model: encode, then step."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from s2s_export.bundle.spec import ModelSpec
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import Tokenizer

Ids = NDArray[np.int64]
Floats = NDArray[np.float32]


MASKED = -1e4
"""Added to what must not be chosen. Finite and within fp16, unlike -inf, which upsets TopK on CUDA."""
EVERY_TOKEN = -1
"""As a step's count: the whole vocabulary, banned tokens too. `distribution` reads the result."""


class TokenCounts(NamedTuple):
    allowed: int
    """How many tokens every line may choose from."""
    vocabulary: int

    @classmethod
    def of(cls, vocabulary: int, banned_ids: list[int]) -> TokenCounts:
        return cls(vocabulary - len(banned_ids), vocabulary)

    def limit(self, count: int) -> int:
        return self.vocabulary if count == EVERY_TOKEN else min(count, self.allowed)


class Candidates(NamedTuple):
    """Each row's best next tokens, best first."""

    log_probs: Floats  # [batch, beam, count]
    tokens: Ids  # [batch, beam, count]
    attention: Floats | None = None  # [batch, beam, source]

    def distribution(self) -> Floats:
        """Log-probabilities [batch, beam, vocabulary] in id order and without bans, from EVERY_TOKEN."""
        if not self.tokens.size:  # the graph had them in that form
            return self.log_probs
        in_id_order = np.empty_like(self.log_probs)
        # Only an ONNX step without the `distribution` output still adds its bans here.
        unbanned = np.where(self.log_probs <= MASKED, self.log_probs - np.float32(MASKED), self.log_probs)
        np.put_along_axis(in_id_order, self.tokens, unbanned, axis=2)
        return in_id_order


class Trail(NamedTuple):
    """One line's whole search. Every array has a leading axis of steps, then a batch of 1."""

    choices: Ids  # [step, 1, beam], as are the next two: what each beam update returned
    tokens: Ids
    sums: Floats
    candidates: Candidates


class Decoding(Protocol):
    """One batch's encoder outputs and decoder state."""

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        """Feeds tokens [batch, beam] to the states that parents [batch, beam] name.

        A parent is a row of the previous step, counted through [batch * beam] as that step had them.
        At most `count` candidates come back, and never a banned token.
        """

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        """Moves the lines at `movers` to `holes`, then keeps the first `size` lines."""

    def search_alone(self, beam_size: int, cap: int) -> Trail | None:
        """Runs all steps of a batch of one line in one call, if the backend has a graph for that."""


class Backend(Protocol):
    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        """Starts on source [batch, source], padded beyond lengths [batch]."""


class Model(Protocol):
    """A bundle or a run."""

    source: Tokenizer
    target: Tokenizer

    @property
    def spec(self) -> ModelSpec: ...


def token_counts(model: Model) -> TokenCounts:
    return TokenCounts.of(len(model.target), model.spec.banned_ids)
