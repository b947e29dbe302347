"""A glossary's target terms, put in place of whatever the model wrote for their source terms."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from s2s_export.runtime.alignment import Span, attention_between
from s2s_export.runtime.backend import Model
from s2s_export.runtime.translation import Translation
from s2s_export.text.languages import CaseRules, capitalize
from s2s_export.text.terms import Terms, unit_pattern, visible_spans
from s2s_export.text.tokenizers import TokenizerConfig

_TRANSLATES_IT = 0.2
"""With less attention on a term than this, no word is its translation, and the target term is added."""
_PART_OF_IT = 0.5


class Glossary:
    def __init__(self, entries: Mapping[str, str], rules: CaseRules) -> None:
        self._targets, self._sources = entries, Terms(entries, rules)

    def apply(self, model: Model, sentence: str, translation: Translation, fixed: int) -> str:
        """The text with each term in it. Its first `fixed` characters stay."""
        sentence, text = unicodedata.normalize("NFC", model.source.clean(sentence)), translation.text
        wanted = [(self._targets[term], (start, end)) for term, start, end in self._sources.find(sentence)]
        if not wanted:
            return text
        units = [match.span() for match in unit_pattern().finditer(text)]
        shares = attention_between(
            model, translation, units, visible_spans(sentence, [span for _, span in wanted])
        )
        free = np.ones(len(units), bool)
        editable = np.array([start >= fixed and text[start].isalnum() for start, _ in units], bool)
        edits: list[tuple[Span, str]] = []
        missing = []
        for (term, _), share in zip(wanted, shares.T, strict=True):
            # A term that the model wrote by itself counts only if it was written for this source term.
            written = Terms([term], model.target.config.matching_rules).find(text)
            places = [_within(units, (start, end)) for _, start, end in written]
            taken = max(
                (place for place in places if free[place].all()),
                key=lambda place: share[place].max(),
                default=None,
            )
            if taken is None or share[taken].max() < min(_TRANSLATES_IT, share.max() / 2):
                missing.append((term, share))
                continue
            free[taken] = False
            if editable[taken[0]]:  # its case may need mending
                edits.append(((units[taken[0]][0], units[taken[-1]][1]), term))
        for term, share in missing:
            span = _place(text, units, np.where(free & editable, share, -1))
            free[_within(units, span)] = False
            edits.append((span, term))
        return _edited(text, edits, model.target.config)


@lru_cache(maxsize=16)
def glossary_of(entries: Sequence[tuple[str, str]], rules: CaseRules) -> Glossary:
    return Glossary(dict(entries), rules)


def _within(units: list[Span], span: Span) -> list[int]:
    return [index for index, (start, end) in enumerate(units) if span[0] <= start and end <= span[1]]


def _place(text: str, units: list[Span], shares: np.ndarray) -> Span:
    """The run of words that attend to the term, or an empty span. A share of -1 is not a word to replace."""
    if not len(shares) or shares.max() < 0:
        return len(text), len(text)
    best = int(shares.argmax())
    if shares[best] < _TRANSLATES_IT:
        return units[best][1], units[best][1]

    def edge(index: int, way: int) -> int:
        if 0 <= index + way < len(units) and shares[index + way] > _PART_OF_IT:
            return edge(index + way, way)
        if 0 <= (beyond := index + 2 * way) < len(units) and shares[beyond] >= 0:
            left, right = sorted([units[index], units[beyond]])
            if text[left[1] : right[0]] == "-":  # "t-shirt" is one word
                return edge(beyond, way)
        return index

    return units[edge(best, -1)][0], units[edge(best, 1)][1]


def _edited(text: str, edits: list[tuple[Span, str]], config: TokenizerConfig) -> str:
    for (start, end), term in sorted(edits, reverse=True):
        if start == end:
            term = " " * (config.print_spaces and bool(text)) + term
        elif start == 0 and text[:1].isupper() and term.islower():  # a sentence keeps its capital
            term = capitalize(term, config.matching_rules)
        text = text[:start] + term + text[end:]
    return text
