"""The words of a training corpus, as checksums: which ones exist, how they are spelled, and where they stand.

The runtime uses this to tell names from words that the model can read, to restore letter case, and to find
the ends of clauses. Training builds it in `s2s_training/word_counts.py`.
"""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple
from zlib import crc32

import numpy as np

from s2s_export.text.languages import (
    NUMBER_SIGNS,
    UNSPACED,
    CaseRules,
    capitalize,
    combining_signs,
    lowercase,
)

FIRST = "^"
"""An entry with this in front is a spelling that begins sentences."""

# An entry's value holds these flags, and then two shares in 255ths.
USUAL = 1  # the commonest spelling of its word inside a sentence
NAME = 2
ASKS = 4  # it mostly begins a question or, in an unspaced script, ends one
BEFORE_NOUNS = 8  # the next word is mostly capitalized but no name, as after a German article
OPENS_SHIFT, CLOSES_SHIFT = 8, 16

_RESPELLINGS = {"ss": "ß", "ae": "ä", "oe": "ö", "ue": "ü", "’": "'"}
_RESPELLED = re.compile(f"({'|'.join(_RESPELLINGS)})")
_MAX_RESPELLINGS = 3
_MIN_STEM, _MIN_PART, _MAX_LETTERS = 4, 3, 40


@cache
def word_pattern() -> re.Pattern[str]:
    """Matches letters with any hyphens and apostrophes among them, or one letter of an unspaced script."""
    letter = rf"[^\W\d_{NUMBER_SIGNS}{UNSPACED}]"
    letters = rf"{letter}++(?:[{combining_signs()}]++{letter}*+)*+"
    return re.compile(rf"{letters}(?:[-'’]{letters})*+|(?=\w)[{UNSPACED}][{combining_signs()}]*+")


def checksum(spelling: str) -> int:
    return crc32(spelling.encode(errors="replace"))


class WordList:
    def __init__(self, table: np.ndarray, rules: CaseRules, endings: Sequence[str] = ()) -> None:
        """table [2, entry] uint32 has the checksums and their values. Inflection adds the `endings`."""
        self.table, self.rules, self.endings = table, rules, ("", *endings)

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
            cased = dict.fromkeys(
                (spelling, capitalize(spelling, self.rules), spelling.title(), spelling.upper(), word)
            )
            if known := [it for it in cased if crc32(it.encode()) in self.entries]:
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

    def readable_spelling(self, word: str, previous: str = "") -> str | None:
        """Returns a new word in lowercase if it is made of known ones, which the model reads as subwords.

        Where a noun is expected, a known last part is enough: that part says what a compound is.
        """
        if len(word) > _MAX_LETTERS:
            return None
        is_noun = self.flags(previous) & BEFORE_NOUNS or self.flags(previous.lower()) & BEFORE_NOUNS
        for spelling in self._respelled(lowercase(word, self.rules)):
            parts = spelling.replace("'", "-").split("-")
            if is_noun and len(parts) == 1 and self._has_known_end(spelling):
                return spelling
            if all(self._is_compound(it) or self._knows(it) for it in parts):
                return spelling
        return None

    def uncapitalized(self, text: str) -> str:
        """Makes a sentence fit to follow a comma: its first word keeps a capital only if it needs one."""
        first = word_pattern().match(text)
        if first and self.flags(lower := lowercase(first[0], self.rules)) & USUAL:
            return lower + text[first.end() :]
        return text

    def _has_known_end(self, word: str) -> bool:
        return any(self._knows(word[cut:]) for cut in range(len(word) - _MIN_STEM, _MIN_PART - 1, -1))

    def _is_compound(self, word: str) -> bool:
        """An inflected form of a known word counts too. A short part may be in a name by chance."""
        waiting = [(0, _MIN_STEM + 1)]  # where a part starts, and the size of the part before it
        seen = set[tuple[int, int]]()
        while waiting:
            start, last = waiting.pop()
            shortest = max(_MIN_PART, 2 * _MIN_STEM - last)
            for end in range(len(word), start + shortest - 1, -1):
                if not self._knows(word[start:end]):
                    continue
                if word[end:] in self.endings and (end - start >= _MIN_STEM or end == len(word)):
                    return True
                # An ending may also link two parts.
                starts = {(end + len(it), end - start) for it in self.endings if word.startswith(it, end)}
                waiting += starts - seen
                seen |= starts
        return len(word) >= _MIN_STEM and any(self._knows(word + it) for it in self.endings)

    def _knows(self, lower: str) -> bool:
        """A name is no part of other words."""
        entries = self.entries
        return (
            crc32(lower.encode()) in entries
            or not entries.get(crc32(lower.capitalize().encode()), NAME) & NAME
        )

    @staticmethod
    def _respelled(word: str) -> list[str]:
        """Returns the word, and then what it may stand for in capitals or on a foreign keyboard."""
        if len(parts := _RESPELLED.split(word, _MAX_RESPELLINGS)) == 1:
            return parts
        choices = [(part, _RESPELLINGS[part]) if index % 2 else (part,) for index, part in enumerate(parts)]
        return list(map("".join, product(*choices)))


class WordLists(NamedTuple):
    source: WordList
    target: WordList
