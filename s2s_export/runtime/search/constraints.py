"""Constraints and sampling choose among a step's candidates. The search sees them as one more backend."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from s2s_export.runtime.backends.protocol import (
    EVERY_TOKEN,
    Backend,
    Candidates,
    Decoding,
    Floats,
    Ids,
    Model,
    shrink_lines,
)
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.search.beam import HELD
from s2s_export.runtime.search.sampling import draw_order
from s2s_export.text.terms import terms_of
from s2s_export.text.tokenizers import END, PAD

_SPARE_CANDIDATES = 32
"""A step returns a multiple of this beyond the beam's width, to replace those that are ruled out."""

Prefix = tuple[int, ...]


class Request(Struct, gc=False):
    """The inputs of one search."""

    source: Sequence[int]
    prefix: Sequence[int] = ()
    draw: int = 0
    """This numbers the samples of one line."""


def constrain(backend: Backend, model: Model, requests: list[Request], options: DecodeOptions) -> Backend:
    needed = options.rules_out_tokens or options.samples or any(it.prefix for it in requests)
    return _ConstrainedBackend(backend, model, requests) if needed else backend


class _ConstrainedBackend(NamedTuple):
    backend: Backend
    model: Model
    requests: Sequence[Request]

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        inner = self.backend.encode(source, lengths, options)
        return _ConstrainedDecoding(inner, self.model, self.requests, options)


def _generator(request: Request, options: DecodeOptions) -> np.random.Generator | None:
    """With a seed, a line's draws follow from the line alone. Without one, equal lines draw apart."""
    if not options.samples:
        return None
    return np.random.default_rng(
        None if options.seed is None else [options.seed, request.draw, *request.source]
    )


class _ConstrainedDecoding(Decoding):
    """Log-probabilities stay the model's own: they are not renormalized when tokens are ruled out."""

    def __init__(
        self, inner: Decoding, model: Model, requests: Sequence[Request], options: DecodeOptions
    ) -> None:
        self._inner, self._model, self._options = inner, model, options
        self._lines = [(request.prefix, _generator(request, options)) for request in requests]
        self._banned_words = terms_of(tuple(options.banned_words), model.target.config.matching_rules)
        self._written: list[Prefix] | None = None

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        earlier, beam = self._written, tokens.shape[1]
        pairs = zip(parents.ravel().tolist(), tokens.ravel().tolist(), strict=True)
        self._written = written = [
            () if earlier is None else (*earlier[parent], token) for parent, token in pairs
        ]
        length = len(written[0])
        whole = self._options.samples or any(length < len(prefix) for prefix, _ in self._lines)
        at_risk = (length if self._options.no_repeat_ngram_size else 0) + 2 * len(self._options.banned_words)
        wanted = count + _SPARE_CANDIDATES * (1 + at_risk // _SPARE_CANDIDATES)
        found = self._inner.step(tokens, parents, EVERY_TOKEN if whole else wanted)
        rows = found.distribution() if whole else found.log_probs

        log_probs = np.full((*tokens.shape, count), -HELD, np.float32)
        chosen = np.full(log_probs.shape, PAD)
        for index, ids in enumerate(written):
            place, (prefix, rng) = divmod(index, beam), self._lines[index // beam]
            if length < len(prefix):
                best = [(prefix[length], rows[place][prefix[length]])]
            else:
                ranked = (
                    self._ranked(rows[place], ids, wanted, rng)
                    if whole
                    else zip(found.tokens[place].tolist(), rows[place], strict=True)
                )
                best = list(islice((pair for pair in ranked if self._allows(ids, pair[0])), count))
            for rank, (token, log_prob) in enumerate(best):
                chosen[place][rank], log_probs[place][rank] = token, log_prob
        return Candidates(log_probs, chosen, found.attention)

    def _ranked(
        self, row: Floats, ids: Prefix, count: int, rng: np.random.Generator | None
    ) -> Iterator[tuple[int, float]]:
        open_row = row.astype(np.float64)
        open_row[self._model.spec.banned_ids] = -np.inf
        size = min(len(row), count)
        order = np.argpartition(-open_row, size - 1)[:size]
        if rng is None:
            order = order[np.argsort(-open_row[order], kind="stable")]
        else:
            if (
                self._options.rules_out_tokens
            ):  # first, so that top-k and top-p count only what may be written
                open_row[[token for token in order.tolist() if not self._allows(ids, token)]] = -np.inf
            order = draw_order(open_row, self._options, rng, size)
        return ((token, row[token]) for token in order.tolist() if open_row[token] > -np.inf)

    def _allows(self, ids: Prefix, token: int) -> bool:
        if token == END:
            return len(ids) >= self._options.min_length
        ids, size = (*ids, token), self._options.no_repeat_ngram_size
        starts = range(len(ids) - size) if size and token in ids[:-1] else ()
        if any(ids[start : start + size] == ids[-size:] for start in starts):
            return False
        if not self._banned_words.longest:
            return True
        target = self._model.target
        return not self._banned_words.occur_in(
            target.join([target.tokens[id_] for id_ in target.in_reading_order([*ids])])
        )

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        self._inner.shrink(size, holes, movers)
        self._lines = shrink_lines(self._lines, size, holes, movers)
