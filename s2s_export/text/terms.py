"""Finding words and phrases in text, whatever its tokens."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import accumulate

import numpy as np

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han have no marks between words

Units = tuple[str, ...]


@cache
def unit_pattern() -> re.Pattern[str]:
    """A word, a character of a script without spaces, or a mark. \\w alone would cut words at vowel signs."""
    signs = (
        "".join(filter(lambda it: unicodedata.category(it)[0] == "M", map(chr, range(0x300, 0x2E00))))
        + "\u200c\u200d"
    )
    return re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}](?:[^\\W{_UNSPACED}]|[{signs}])*|[^\\w\\s]")


def units_of(text: str) -> Units:
    return tuple(unit_pattern().findall(unicodedata.normalize("NFC", text).casefold()))


class Terms:
    """Matched as whole words, in any case."""

    def __init__(self, terms: Iterable[str]) -> None:
        self._spellings: dict[Units, list[str]] = {}
        for term in terms:
            self._spellings.setdefault(units_of(term), []).append(term)
        self._first_units = {unit for units in self._spellings for unit in units[:1]}
        self.longest = max(map(len, self._spellings), default=0)

    def find(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Each term with its start and end in `text`, from the left, the longest first, without overlaps.

        Of terms that differ only in case, the one spelled as in the text wins.
        """
        found = list(unit_pattern().finditer(text))
        units, index = [unicodedata.normalize("NFC", unit[0]).casefold() for unit in found], 0
        while index < len(units):
            sizes = range(min(self.longest, len(units) - index), 0, -1)
            size = next((size for size in sizes if tuple(units[index : index + size]) in self._spellings), 0)
            if size:
                start, end = found[index].start(), found[index + size - 1].end()
                spellings = self._spellings[tuple(units[index : index + size])]
                yield text[start:end] if text[start:end] in spellings else spellings[0], start, end
            index += size or 1

    def occur_in(self, text: str) -> bool:
        units = units_of(text)
        sizes = range(1, self.longest + 1)
        return not self._first_units.isdisjoint(units) and any(
            units[start : start + size] in self._spellings for start in range(len(units)) for size in sizes
        )


@lru_cache(maxsize=16)
def terms_of(terms: tuple[str, ...]) -> Terms:
    return Terms(terms)


def visible_length(text: str) -> int:
    """A length that case, Unicode form and spacing leave alone, which places tokens in their text."""
    return len("".join(unicodedata.normalize("NFKD", text.replace("\u2581", "").lower()).split()))


def overlaps(tokens: Iterable[str], spans: Iterable[tuple[int, int]]) -> np.ndarray:
    """[token, span] bool, for spans in visible lengths."""
    edges = np.array([0, *accumulate(map(visible_length, tokens))])
    starts, ends = np.array(list(spans)).reshape(-1, 2).T
    found: np.ndarray = (edges[:-1, None] < ends) & (np.maximum(edges[1:], edges[:-1] + 1)[:, None] > starts)
    return found


def visible_spans(text: str, spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    before = [0, *accumulate(map(visible_length, text))]
    return [(before[start], before[end]) for start, end in spans]
