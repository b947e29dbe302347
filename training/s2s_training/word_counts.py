"""Counts how one side of a corpus spells and places its words, and makes a word list of that."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from s2s_export.runtime.processing.targets import find_span
from s2s_export.text.casing import SENTENCE_START
from s2s_export.text.languages import UNSPACED, CaseRules, lowercase
from s2s_export.text.lines import spread
from s2s_export.text.word_list import (
    ASKS,
    BEFORE_NOUNS,
    CLOSES_SHIFT,
    FIRST,
    NAME,
    OPENS_SHIFT,
    USUAL,
    checksum,
    word_pattern,
)

_MAX_WORDS, _MAX_LINES_FOR_NEIGHBOURS = 150_000, 200_000
_MIN_SPELLING_SHARE = 0.03
_RARE, _MIN_COUNT_OF_A_KNOWN_NAME = 3, 20
_MIN_FIRST_COUNT, _MAX_ENDINGS = 3, 12


class RareWords(NamedTuple):
    """These count the distinct rare words inside sentences. Each is a part of the one before."""

    total: int
    capitalized: int
    copied: int


class WordCounts:
    def __init__(self, pairs: list[tuple[str, str]], rules: CaseRules) -> None:
        """Counts the words of each pair's first text, and looks for the capitalized ones in its second."""
        self._rules, self._lines = rules, [text for text, _ in pairs]
        self._inner, self._first, self._opens, self._closes = (Counter[str]() for _ in range(4))
        self._asks_first, self._asks_last, self._copied, self._echoed = (Counter[str]() for _ in range(4))
        for text, other in pairs:
            if not (stretches := list(_stretches(text))):
                continue
            for first, *inner in stretches:
                self._first[first] += 1
                self._inner.update(inner)
                # Maria may become Mary, and is a name all the same.
                echoed = [it for it in (first, *inner) if it != it.lower() and it[:3] in other]
                self._echoed.update(echoed)
                self._copied.update(it for it in echoed if find_span(it, other) >= 0)
            self._opens[stretches[0][0]] += 1
            self._closes[stretches[-1][-1]] += 1
            if text.endswith(("?", "？")):
                self._asks_first[stretches[0][0]] += 1
                self._asks_last[stretches[-1][-1]] += 1
        self._all = self._inner + self._first
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for word, _ in self._all.most_common(_MAX_WORDS):
            self._spellings[lowercase(word, rules)].append(word)

    def __len__(self) -> int:
        return len(self._spellings)

    def rare_words(self) -> RareWords:
        rare = [word for word in self._inner if self._all[word] <= _RARE]
        capitalized = [word for word in rare if word[0].isupper()]
        return RareWords(len(rare), len(capitalized), sum(word in self._copied for word in capitalized))

    def endings(self) -> tuple[str, ...]:
        """Returns the letters that most often turn one word into another, such as -s and -en."""
        words = self._spellings
        counts = Counter(
            word[-size:]
            for word in words
            for size in (1, 2, 3)
            if len(word) > size + 3 and word[:-size] in words
        )
        least = max(3, max(counts.values(), default=0) / 20)
        return tuple(ending for ending, count in counts.most_common(_MAX_ENDINGS) if count >= least)

    def table(self, copies_names: bool, begins_with_capitals: bool) -> np.ndarray:
        """Rare names that the pairs copy are left out, so that they are copied like new ones."""
        entries: dict[str, int] = {}
        ambiguous: dict[str, str] = {}
        for spellings in self._spellings.values():
            usual, total = max(spellings, key=self._inner.__getitem__), sum(map(self._all.get, spellings))  # type: ignore[arg-type]
            is_name = not usual.islower() and self._echoed[usual] >= 0.6 * self._all[usual]
            if (
                copies_names
                and is_name
                and total < _MIN_COUNT_OF_A_KNOWN_NAME
                and 2 * self._copied[usual] >= total
            ):
                continue
            least = _MIN_SPELLING_SHARE * sum(self._inner[it] for it in spellings)
            others = [it for it in spellings if it != usual and self._inner[it] > max(1, least)]
            opens, closes = (sum(counts[it] for it in spellings) for counts in (self._opens, self._closes))
            asks = re.match(f"[{UNSPACED}]", usual) and self._asks_last[usual] > max(2, 0.8 * closes)
            entries |= dict.fromkeys(others, 0)
            entries[usual] = USUAL | (NAME if is_name else 0) | (ASKS if asks else 0)
            # The smoothing keeps a word that was seen once from looking certain.
            entries[usual] |= round(255 * (opens + 0.05) / (total + 2)) << OPENS_SHIFT
            entries[usual] |= round(255 * (closes + 0.4) / (total + 2)) << CLOSES_SHIFT
            ambiguous |= dict.fromkeys([usual, *others], usual) if others else {}
            for it in spellings:
                is_odd = (it.islower() and begins_with_capitals) or (it.isupper() and len(it) > 1)
                # A first word that is rare with a capital is read in its usual spelling.
                is_common = self._first[it] >= (_MIN_FIRST_COUNT if self._inner[usual] and it != usual else 1)
                if is_common and (not is_odd or (it == usual and not it.islower())):
                    entries[FIRST + it] = ASKS if 2 * self._asks_first[it] > self._opens[it] + 1 else 0
        neighbours = Counter(
            (lowercase(previous, self._rules), word)
            for line in spread(self._lines, _MAX_LINES_FOR_NEIGHBOURS)
            for words in _stretches(line)
            for previous, word in pairwise(words)
        )
        for word in _before_nouns(neighbours, entries):
            entries[word] |= BEFORE_NOUNS
        # "previous word" says that the word is mostly not spelled as usual there, as in "eine junge".
        for (previous, word), count in neighbours.items():
            if word in ambiguous and count > max(1, neighbours[previous, ambiguous[word]]):
                entries[f"{previous} {word}"] = 0
        return as_table((checksum(spelling), value) for spelling, value in entries.items())


def _before_nouns(neighbours: Counter[tuple[str, str]], entries: dict[str, int]) -> list[str]:
    counts, nouns = Counter[str](), Counter[str]()
    for (previous, word), count in neighbours.items():
        counts[previous] += count
        nouns[previous] += count if word[0].isupper() and not entries.get(word, NAME) & NAME else 0
    return [word for word, count in counts.items() if word in entries and nouns[word] > max(1, 0.4 * count)]


def as_table(entries: Iterable[tuple[int, int]]) -> np.ndarray:
    """Sorts by checksum, so that the order says nothing about the corpus."""
    return np.array(sorted(dict(entries).items()), np.uint32).reshape(-1, 2).T


def _stretches(text: str) -> Iterator[list[str]]:
    """Yields the runs of words in which only the first may have a capital for its position."""
    return filter(None, map(word_pattern().findall, SENTENCE_START.split(text)))
