"""Finding words and phrases in text, whatever its tokens."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from s2s_export.text.languages import UNSPACED, CaseRules, combining_signs, lowercase
from s2s_export.text.tokenizers.pieces import TYPED_WORD_START

_ANY_I = str.maketrans("ı", "i", "\u0307")
_WITHOUT_LENGTH = str.maketrans(
    "", "", f"\u2581{TYPED_WORD_START}\u0307\u200d"
)  # cleaning may drop the last two

Units = tuple[str, ...]


@cache
def unit_pattern() -> re.Pattern[str]:
    """A word, a character of a script without spaces, or a mark. \\w alone would cut words at vowel signs."""
    signs = combining_signs()
    return re.compile(f"[{UNSPACED}]|[^\\W{UNSPACED}](?:[^\\W{UNSPACED}]|[{signs}])*|[^\\w\\s]")


def _units(text: str) -> Units:
    return tuple(unit_pattern().findall(unicodedata.normalize("NFC", text)))


@lru_cache(maxsize=1 << 14)
def _rough(unit: str) -> str:
    """Returns a key that ignores case. A few different words share one, such as Maße and Masse."""
    return unit.casefold().translate(_ANY_I)


class Terms:
    """Matched as whole words, in any case."""

    def __init__(self, terms: Iterable[str], rules: CaseRules = "general") -> None:
        self._rules = rules
        self._candidates: dict[Units, list[tuple[str, Units]]] = {}
        for term in terms:
            units = _units(term)
            self._candidates.setdefault(tuple(map(_rough, units)), []).append((term, units))
        self._first_units = {unit for units in self._candidates for unit in units[:1]}
        self.longest = max(map(len, self._candidates), default=0)

    def find(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Yields each term with its start and end, from the left, the longest first, without overlaps.

        Of terms that differ only in case, the one spelled as in the text wins.
        """
        found = list(unit_pattern().finditer(text))
        units, index = tuple(unicodedata.normalize("NFC", unit[0]) for unit in found), 0
        while index < len(units):
            size, spellings = self._longest_at(units, index)
            if spellings:
                start, end = found[index].start(), found[index + size - 1].end()
                yield text[start:end] if text[start:end] in spellings else spellings[0], start, end
            index += size

    def occur_in(self, text: str) -> bool:
        units = _units(text)
        return not self._first_units.isdisjoint(map(_rough, units)) and any(
            self._longest_at(units, index)[1] for index in range(len(units))
        )

    def _longest_at(self, units: Units, index: int) -> tuple[int, list[str]]:
        """Returns how many units the longest match has, and its terms. Without a match it returns (1, [])."""
        if _rough(units[index]) in self._first_units:
            for size in range(min(self.longest, len(units) - index), 0, -1):
                words = units[index : index + size]
                if spellings := [
                    term
                    for term, own in self._candidates.get(tuple(map(_rough, words)), ())
                    if all(map(self._is_same_word, words, own, strict=True))
                ]:
                    return size, spellings
        return 1, []

    def _is_same_word(self, one: str, other: str) -> bool:
        """Capitals can lose a difference: MASSE is both Maße and Masse."""
        if lowercase(one, self._rules) == lowercase(other, self._rules):
            return True
        return self._rules != "turkic" and (one == other.upper() or other == one.upper())


@lru_cache(maxsize=16)
def terms_of(terms: tuple[str, ...], rules: CaseRules) -> Terms:
    return Terms(terms, rules)


class Glossary(NamedTuple):
    sources: Terms
    targets: dict[str, str]


@lru_cache(maxsize=16)
def glossary_of(entries: Sequence[tuple[str, str]], rules: CaseRules) -> Glossary:
    return Glossary(Terms(dict(entries), rules), dict(entries))


def visible_length(text: str) -> int:
    """Returns a length that ignores case, Unicode form and spacing, for locating tokens in their text."""
    return len("".join(unicodedata.normalize("NFKD", text.casefold()).translate(_WITHOUT_LENGTH).split()))


def overlaps(tokens: Iterable[str], spans: Iterable[tuple[int, int]]) -> np.ndarray:
    """Returns [token, span] bool. The spans are in units of `visible_length`."""
    edges = np.array([0, *accumulate(map(visible_length, tokens))])
    starts, ends = np.array(list(spans)).reshape(-1, 2).T
    found: np.ndarray = (edges[:-1, None] < ends) & (np.maximum(edges[1:], edges[:-1] + 1)[:, None] > starts)
    return found


def visible_spans(text: str, spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    before = [0, *accumulate(map(visible_length, text))]
    return [(before[start], before[end]) for start, end in spans]
