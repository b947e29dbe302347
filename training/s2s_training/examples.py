"""Encoded pairs, in flat arrays: a million of them take about 130 MB."""

import logging
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from s2s_export.bundle.spec import LengthCap, LengthFloor
from s2s_export.errors import InputError
from s2s_export.runtime.backends.devices import usable_cores
from s2s_export.runtime.backends.protocol import Ids, Model
from s2s_export.text.pairs import Pair
from s2s_export.text.tokenizers import END, PAD, Tokenizer
from s2s_training.text_processing import pair_masker

log = logging.getLogger(__name__)

_CHUNK = 20_000


class Batch(NamedTuple):
    source: Tensor  # [batch, source] int64
    lengths: Tensor  # [batch] int64
    target: Tensor  # [batch, time] int64, each line with its end token


@dataclass(frozen=True)
class Side:
    ids: NDArray[np.int32]
    starts: Ids
    lengths: Ids

    @classmethod
    def encode(cls, tokenizer: Tokenizer, lines: Sequence[str], ending: list[int]) -> Side:
        ids, lengths = array("i"), array("q")
        for chunk in batched(lines, _CHUNK, strict=False):
            for line in tokenizer.encode(chunk, usable_cores()):
                ids.extend(line + ending)
                lengths.append(len(line) + len(ending))
        return cls(np.asarray(ids), np.cumsum(lengths) - np.asarray(lengths), np.asarray(lengths))

    def select(self, rows: Ids) -> Side:
        return Side(self.ids, self.starts[rows], self.lengths[rows])

    def followed_by(self, other: Side) -> Side:
        starts = np.append(self.starts, other.starts + len(self.ids))
        return Side(np.append(self.ids, other.ids), starts, np.append(self.lengths, other.lengths))

    def padded(self, rows: Ids) -> Ids:
        lengths = self.lengths[rows, None]
        positions = np.arange(lengths.max())
        ids = self.ids.take(self.starts[rows, None] + positions, mode="clip")
        return np.where(positions < lengths, ids, PAD).astype(np.int64)


@dataclass(frozen=True)
class Examples:
    source: Side
    target: Side
    pairs: list[Pair]
    masked: list[Pair]
    """These are the pairs after text processing, which the ids stand for."""

    @classmethod
    def for_model(cls, pairs: list[Pair], model: Model, longest: int, part: str) -> Examples:
        return cls.encode(pairs, model.source, model.target, longest, part, pair_masker(model))

    @classmethod
    def encode(
        cls,
        pairs: list[Pair],
        source: Tokenizer,
        target: Tokenizer,
        longest: int,
        part: str,
        mask: Callable[[Pair], Pair] | None = None,
    ) -> Examples:
        masked = list(map(mask, pairs)) if mask else pairs
        sources, targets = _encode_sides(masked, source, target)
        shortest = np.minimum(sources.lengths, targets.lengths - 1)
        kept = np.flatnonzero((shortest > 0) & (np.maximum(sources.lengths, targets.lengths - 1) <= longest))
        if not len(kept):
            raise InputError(f"every {part} pair has more than {longest} tokens: raise training.max_length")
        if skipped := len(pairs) - len(kept):
            log.warning(
                "Skipped %d %s pairs with no tokens or more than %d on a side.", skipped, part, longest
            )
        texts = ([it[row] for row in kept] for it in (pairs, masked))
        return cls(sources.select(kept), targets.select(kept), *texts)

    def with_rewrites(self, rewrites: dict[int, Pair], model: Model, longest: int) -> Examples:
        """Returns these examples with the ids of other masked pairs in some rows."""
        rows, (sources, targets) = (
            np.arange(len(self)),
            _encode_sides(list(rewrites.values()), model.source, model.target),
        )
        fits = (sources.lengths > 0) & (np.maximum(sources.lengths, targets.lengths - 1) <= longest)
        rows[np.array(list(rewrites), int)[fits]] = len(self) + np.flatnonzero(fits)
        source, target = self.source.followed_by(sources), self.target.followed_by(targets)
        return replace(self, source=source.select(rows), target=target.select(rows))

    def __len__(self) -> int:
        return len(self.pairs)

    def batch(self, rows: Ids, device: torch.device) -> Batch:
        arrays = self.source.padded(rows), self.source.lengths[rows], self.target.padded(rows)
        return Batch(*(torch.from_numpy(part).to(device) for part in arrays))

    def batch_rows(self, size: int, rng: np.random.Generator) -> list[Ids]:
        """Returns one epoch's batches in random order. Their number does not depend on `rng`.

        A source length with enough lines has batches of its own, which the encoder need not pack.
        """
        order = np.lexsort((self.target.lengths + rng.uniform(-1, 1, len(self)), self.source.lengths))
        cuts = [0]
        for end in np.cumsum(np.bincount(self.source.lengths)).tolist():
            if min(end - cuts[-1], len(self) - end) >= 2 * size:
                cuts.append(end)
        groups = np.split(order, cuts[1:])
        batches = [rows for group in groups for rows in np.array_split(group, -(-len(group) // size))]
        return [batches[index] for index in rng.permutation(len(batches))]

    def length_cap(self) -> LengthCap:
        """Returns a cap that covers all but the oddest pairs, which are mostly misaligned."""
        ratio = float(np.quantile(self.target.lengths / self.source.lengths, 0.999))
        return LengthCap(round(max(1.5, ratio), 2), slack=10)

    def length_floor(self) -> LengthFloor:
        """Returns a floor that all but the shortest 0.5% of the targets reach, for their sources."""
        sources, targets = self.source.lengths, self.target.lengths
        ratio = float(targets.sum() / sources.sum())
        margin = float(np.quantile((ratio * sources - targets) / np.sqrt(sources), 0.995))
        return LengthFloor(round(ratio, 3), round(max(margin, 0.5), 3), int(sources.max() * 1.25))


def _encode_sides(pairs: list[Pair], source: Tokenizer, target: Tokenizer) -> tuple[Side, Side]:
    sources, targets = ([pair[side] for pair in pairs] for side in (0, 1))
    return Side.encode(source, sources, []), Side.encode(target, targets, [END])
