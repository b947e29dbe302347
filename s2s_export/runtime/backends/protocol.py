"""All that the search sees of a model: encode, then step."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from s2s_export.bundle.contract import MASKED
from s2s_export.bundle.spec import ModelSpec
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import PAD, Tokenizer
from s2s_export.text.word_list import WordLists

Ids = NDArray[np.int64]
Floats = NDArray[np.float32]

EVERY_TOKEN = -1
"""As a step's count, this asks for the whole vocabulary. `Candidates.distribution` reads the result."""


class TokenCounts(NamedTuple):
    allowed: int
    """Every line may choose from at least this many tokens."""
    vocabulary: int

    def limit(self, count: int) -> int:
        return self.vocabulary if count == EVERY_TOKEN else min(count, self.allowed)


class Candidates(NamedTuple):
    """Each row's best next tokens, best first."""

    log_probs: Floats  # [batch, beam, count]
    tokens: Ids  # [batch, beam, count]
    attention: Floats | None = None  # [batch, beam, source]

    def distribution(self) -> Floats:
        """Returns log-probabilities [batch, beam, vocabulary] in id order, banned tokens included."""
        if not self.tokens.size:  # the graph returned them in id order
            return self.log_probs
        in_id_order = np.empty_like(self.log_probs)
        # An ONNX step without the `distribution` output has added MASKED to the banned tokens.
        unbanned = np.where(self.log_probs <= MASKED, self.log_probs - np.float32(MASKED), self.log_probs)
        np.put_along_axis(in_id_order, self.tokens, unbanned, axis=2)
        return in_id_order


class SearchSteps(NamedTuple):
    """What a search graph returns: the results of each beam update for one line."""

    choices: Ids  # [step, 1, beam]
    tokens: Ids  # [step, 1, beam]
    sums: Floats  # [step, 1, beam]
    candidates: Candidates  # each [step, 1, beam, ...]


class Decoding(Protocol):
    """One batch's memory and decoder state."""

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        """Feeds tokens [batch, beam] to the states that parents [batch, beam] name.

        A parent is a flat index into the previous step's [batch, beam] rows.
        The result has at most `count` candidates for each row, and no banned token.
        """

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        """Moves the lines at `movers` to `holes`, then keeps the first `size` lines."""

    def search_in_graph(self, cap: int) -> SearchSteps | None:
        """Runs all steps for a batch of one line in one call, if the backend has a graph for that."""
        return None


class Backend(Protocol):
    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        """Starts decoding source [batch, source], which is padded beyond lengths [batch]."""


class Model(Protocol):
    """A bundle or a run."""

    source: Tokenizer
    target: Tokenizer
    words: WordLists | None

    @property
    def spec(self) -> ModelSpec: ...


def token_counts(model: Model) -> TokenCounts:
    return TokenCounts(len(model.target) - len(model.spec.banned_ids), len(model.target))


def pad(sequences: Sequence[Sequence[int] | Ids]) -> tuple[Ids, Ids]:
    """Returns ids [batch, longest] and lengths [batch]."""
    lengths = [len(sequence) for sequence in sequences]
    ids = np.full((len(lengths), max(lengths)), PAD, np.int64)
    for row, sequence in enumerate(sequences):
        ids[row, : lengths[row]] = sequence
    return ids, np.array(lengths, np.int64)


def shrink_lines[T: Any](lines: T, size: int, holes: list[int], movers: list[int]) -> T:
    """Does `Decoding.shrink` to an array or a list. It copies only one line for each line that has ended."""
    for hole, mover in zip(holes, movers, strict=True):
        lines[hole] = lines[mover]
    return cast(T, lines[:size])
