"""A glossary's target terms, put in place of whatever the model wrote for their source terms."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from s2s_export.runtime.alignment import Span, attention_between
from s2s_export.runtime.translation import Translation
from s2s_export.text.terms import UNIT, Terms, visible_spans

_TRANSLATES_IT = 0.2
"""With less attention on a term than this, no word is its translation, and the target term is added."""
_PART_OF_IT = 0.5


class Glossary:
    def __init__(self, entries: Mapping[str, str]) -> None:
        self._targets, self._sources = entries, Terms(entries)

    def apply(self, sentence: str, translation: Translation, fixed: int, spaced: bool) -> str:
        """The text with each term in it. Its first `fixed` characters stay. `sentence` is clean."""
        sentence, text = unicodedata.normalize("NFC", sentence), translation.text
        wanted = [(self._targets[term], (start, end)) for term, start, end in self._sources.find(sentence)]
        if not wanted:
            return text
        units = [match.span() for match in re.finditer(UNIT, text)]
        shares = attention_between(translation, units, visible_spans(sentence, [span for _, span in wanted]))
        words = np.array([start >= fixed and text[start].isalnum() for start, _ in units], bool)
        edits: list[tuple[Span, str]] = []
        missing, seen = [], Counter[str]()
        for index, (term, _) in enumerate(wanted):
            # Where the model wrote the term by itself, only its case may need mending.
            places = [(start, end) for _, start, end in Terms([term]).find(text)][seen[term] :]
            seen[term] += 1
            if not places:
                missing.append(index)
                continue
            taken = _within(units, places[0])
            edits += [(places[0], term)] * bool(words[taken[0]] and words[taken[-1]])
            words[taken] = False
        for index in missing:
            span = _place(units, np.where(words, shares[:, index], -1), len(text))
            words[_within(units, span)] = False
            edits.append((span, wanted[index][0]))
        return _edited(text, edits, spaced)


@lru_cache(maxsize=16)
def glossary_of(entries: Sequence[tuple[str, str]]) -> Glossary:
    return Glossary(dict(entries))


def _within(units: list[Span], span: Span) -> list[int]:
    return [index for index, (start, end) in enumerate(units) if span[0] <= start and end <= span[1]]


def _place(units: list[Span], shares: np.ndarray, end: int) -> Span:
    """The run of words that attend to the term, or an empty span. A share of -1 is not a word to replace."""
    if not len(shares) or shares.max() < 0:
        return end, end
    first = last = int(shares.argmax())
    if shares[first] < _TRANSLATES_IT:
        return units[last][1], units[last][1]
    while first > 0 and shares[first - 1] > _PART_OF_IT:
        first -= 1
    while last + 1 < len(units) and shares[last + 1] > _PART_OF_IT:
        last += 1
    return units[first][0], units[last][1]


def _edited(text: str, edits: list[tuple[Span, str]], spaced: bool) -> str:
    for (start, end), term in sorted(edits, reverse=True):
        if start == end:
            term = " " * (spaced and bool(text)) + term
        elif start == 0 and text[:1].isupper() and term.islower():  # a sentence keeps its capital
            term = term[0].upper() + term[1:]
        text = text[:start] + term + text[end:]
    return text
