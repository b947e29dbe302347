"""Finds words of a pair that are surely each other's translation, by a dictionary learned from the corpus."""

import re
from typing import NamedTuple

import numpy as np

from s2s_export.text.languages import UNSPACED
from s2s_export.text.lines import spread
from s2s_export.text.pairs import Pair
from s2s_export.text.tokenizers import Tokenizer
from s2s_export.text.word_list import word_pattern

_HAS_UNSPACED = re.compile(f"[{UNSPACED}]")
_MAX_PAIRS, _MAX_WORDS = 100_000, 60
_MIN_TOGETHER, _MIN_PROBABILITY, _MIN_DICE = 3, 0.4, 0.1


class Word(NamedTuple):
    key: str
    start: int
    end: int


class Link(NamedTuple):
    """These are indices into a pair's source words and target words."""

    source: int
    target: int


class Dictionary:
    """Gives a source word the target word with the highest Dice coefficient, if they mostly come together."""

    def __init__(self, pairs: list[Pair], source: Tokenizer, target: Tokenizer) -> None:
        self._tokenizers = source, target
        numbers: tuple[dict[str, int], ...] = {}, {}
        sides: tuple[list[np.ndarray], ...] = [], []
        sample = spread(pairs, _MAX_PAIRS)
        for pair in sample:
            for words, number, side in zip(self.words(pair), numbers, sides, strict=True):
                side.append(
                    np.array([*{number.setdefault(it.key, len(number)) for it in words[:_MAX_WORDS]}], int)
                )
        width = max(1, len(numbers[1]))
        links = np.concatenate(
            [np.add.outer(one * width, other).ravel() for one, other in zip(*sides, strict=True)]
        )
        links, together = np.unique(links, return_counts=True)
        sources, targets = np.divmod(links, width)
        source_counts, target_counts = (np.bincount(np.concatenate(side)) for side in sides)
        dice = 2 * together / (source_counts[sources] + target_counts[targets])
        order = np.lexsort((-dice, sources))
        best = order[np.unique(sources[order], return_index=True)[1]]
        least = np.maximum(_MIN_TOGETHER, _MIN_PROBABILITY * source_counts[sources[best]])
        best = best[(together[best] >= least) & (dice[best] >= _MIN_DICE)]
        source_keys, target_keys = map(list, numbers)
        self.translations = {source_keys[sources[it]]: target_keys[targets[it]] for it in best}
        self.shares = {source_keys[it]: float(source_counts[it] / len(sample)) for it in sources[best]}
        """Each source word occurs in this share of the pairs."""

    def words(self, pair: Pair) -> tuple[list[Word], list[Word]]:
        return _words(pair[0], self._tokenizers[0]), _words(pair[1], self._tokenizers[1])

    def links(self, source: list[Word], target: list[Word]) -> list[Link]:
        """Links only words that have no rival in the pair."""
        wanted, keys = [self.translations.get(it.key) for it in source], [it.key for it in target]
        return [
            Link(index, keys.index(key))
            for index, key in enumerate(wanted)
            if key and keys.count(key) == 1 and wanted.count(key) == 1
        ]


def _words(text: str, tokenizer: Tokenizer) -> list[Word]:
    """In a script without spaces, the tokenizer's pieces stand in for words."""
    if not _HAS_UNSPACED.search(text):
        return [Word(it[0].lower(), *it.span()) for it in word_pattern().finditer(text)]
    words, done = [], 0
    for piece in (it.lstrip("▁") for it in tokenizer.typed_tokens(text)):
        if piece.isalpha() and (start := text.find(piece, done)) >= 0:
            words.append(Word(piece, start, done := start + len(piece)))
    return words
