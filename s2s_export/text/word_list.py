"""The words of a training corpus, as checksums: which ones exist, how they are spelled, and where they stand.

The runtime uses this to tell names from words that the model can read, to restore letter case, and to find
the ends of clauses. Training builds it in `s2s_training/word_counts.py`.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import NamedTuple
from zlib import crc32

import numpy as np

from s2s_export.text.languages import UNSPACED, CaseRules, capitalize, combining_signs, lowercase

FIRST = "^"
"""An entry with this in front is a spelling that begins sentences."""

# An entry's value holds these flags, and then two shares in 255ths.
USUAL, NAME, ASKS = 1, 2, 4
OPENS_SHIFT, CLOSES_SHIFT = 8, 16

_RESPELLINGS = {"ss": "ß", "ae": "ä", "oe": "ö", "ue": "ü", "’": "'"}
_RESPELLED = re.compile(f"({'|'.join(_RESPELLINGS)})")
_MAX_RESPELLINGS = 3
_MIN_STEM, _MIN_PART, _MAX_LETTERS = 4, 3, 40


@cache
def word_pattern() -> re.Pattern[str]:
    """Matches letters with any hyphens and apostrophes among them, or one letter of an unspaced script."""
    letters = rf"[^\W\d_{UNSPACED}]++(?:[{combining_signs()}]++[^\W\d_{UNSPACED}]*+)*+"
    return re.compile(rf"{letters}(?:[-'’]{letters})*+|(?=\w)[{UNSPACED}][{combining_signs()}]*+")


def checksum(spelling: str) -> int:
    return crc32(spelling.encode(errors="replace"))


class WordList:
    def __init__(self, table: np.ndarray, rules: CaseRules, endings: Sequence[str] = ()) -> None:
        """table [2, entry] uint32 has the checksums and their values. Inflection adds the `endings`."""
        self.table, self.rules, self.endings = table, rules, ("", *endings)
        self.is_compound = lru_cache(maxsize=1 << 12)(self._is_compound)

    @cached_property
    def entries(self) -> dict[int, int]:
        return dict(zip(*self.table.tolist(), strict=True))

    def has(self, spelling: str) -> bool:
        return checksum(spelling) in self.entries

    def flags(self, spelling: str) -> int:
        return self.entries.get(checksum(spelling), 0)

    def usual_spelling(self, word: str, previous: str = "") -> str | None:
        """Returns the word as it is mostly written inside a sentence, or None if it is new in any case."""
        for spelling in self._respelled(lowercase(word, self.rules)):
            cased = spelling, capitalize(spelling, self.rules), spelling.title(), spelling.upper(), word
            if known := [it for it in cased if self.has(it)]:
                if previous and len(known) > 1:
                    context = lowercase(previous, self.rules)
                    known = [it for it in known if self.has(f"{context} {it}")] or known
                return max(known, key=lambda it: self.flags(it) & USUAL)
        return None

    def position_shares(self, word: str) -> tuple[float, float] | None:
        """Returns how often the word opens a sentence, and how often it closes one."""
        if (spelling := self.usual_spelling(word)) is None:
            return None
        value = self.flags(spelling)
        return (value >> OPENS_SHIFT & 255) / 255, (value >> CLOSES_SHIFT & 255) / 255

    def readable_spelling(self, word: str) -> str | None:
        """Returns a new word in lowercase if it is made of known ones, which the model reads as subwords."""
        if len(word) > _MAX_LETTERS:
            return None
        for spelling in self._respelled(lowercase(word, self.rules)):
            if all(self._knows(it) or self.is_compound(it) for it in re.split("[-']", spelling)):
                return spelling
        return None

    def uncapitalized(self, text: str) -> str:
        """Makes a sentence fit to follow a comma: its first word keeps a capital only if it needs one."""
        first = word_pattern().match(text)
        if first and self.flags(lower := lowercase(first[0], self.rules)) & USUAL:
            return lower + text[first.end() :]
        return text

    def _is_compound(self, word: str) -> bool:
        """An inflected form of a known word counts too."""
        if len(word) >= _MIN_STEM and any(self._knows(word + it) for it in self.endings):
            return True
        for cut in range(len(word) - 1, _MIN_PART - 1, -1):
            if self._knows(word[:cut]):
                rest = word[cut:]
                if cut >= _MIN_STEM and rest in self.endings:
                    return True
                # An ending may link two parts. Short parts occur in names by chance, so one must be longer.
                parts = [rest.removeprefix(it) for it in self.endings if rest.startswith(it)]
                if any(len(it) >= _MIN_STEM + (cut < _MIN_STEM) and self.is_compound(it) for it in parts) or (
                    cut > _MIN_STEM and any(len(it) == _MIN_PART and self._knows(it) for it in parts)
                ):
                    return True
        return False

    def _knows(self, lower: str) -> bool:
        """A name is no part of other words."""
        if self.has(lower):
            return True
        value = self.entries.get(checksum(lower.capitalize()))
        return value is not None and not value & NAME

    @staticmethod
    def _respelled(word: str) -> Iterator[str]:
        """Yields the word, and then what it may stand for in capitals or on a foreign keyboard."""
        yield word
        parts = _RESPELLED.split(word, _MAX_RESPELLINGS)
        choices = [(part, _RESPELLINGS[part]) if index % 2 else (part,) for index, part in enumerate(parts)]
        yield from list(map("".join, product(*choices)))[1:]


class WordLists(NamedTuple):
    source: WordList
    target: WordList
