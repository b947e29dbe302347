"""Replaces what the model wrote for a glossary's source terms with their target terms."""

import unicodedata
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.processing.alignment import Span, attention_between
from s2s_export.runtime.processing.postprocessing import best_first, n_best_list, with_alternatives
from s2s_export.runtime.processing.preprocessing import Sentences
from s2s_export.runtime.translation import Translation
from s2s_export.text.languages import capitalize
from s2s_export.text.terms import Glossary, Terms, glossary_of, unit_pattern, visible_spans
from s2s_export.text.tokenizers import TokenizerConfig

_MIN_ATTENTION = 0.2
"""With less attention on a term than this, no word is its translation, and the target term is added."""
_MIN_NEIGHBOUR_ATTENTION = 0.5


def apply_glossary(
    model: Model,
    batch: Sentences,
    translations: list[Translation],
    score: Callable[[list[tuple[str, str]], DecodeOptions], list[Translation]],
) -> list[Translation]:
    """A text that changes is scored again, so that its tokens and log-probabilities are its own."""
    options, target = batch.options, model.target
    glossary = glossary_of(options.glossary, model.source.config.matching_rules)
    lists, edits = list(map(n_best_list, translations)), {}
    for index, (sentence, found) in enumerate(zip(batch.sentences, lists, strict=True)):
        fixed = len(target.join([target.tokens[id_] for id_ in batch.prefixes.get(index, ())]))
        for rank, it in enumerate(found):
            is_blank = it.source_tokens is None
            if not is_blank and (text := _with_terms(model, glossary, sentence, it, fixed)) != it.text:
                edits[index, rank] = sentence, text
    attends = options.reports_attention or batch.has_spans
    changes = {"attention": attends, "alignments": False, "glossary": (), "prefix": "", "process_text": False}
    rescored = score(list(edits.values()), options.changed(changes)) if edits else ()
    for (index, rank), it in zip(edits, rescored, strict=True):
        cut = replace(it, truncated=True, log_probs=it.log_probs[: len(it.tokens)])
        lists[index][rank] = cut if lists[index][rank].truncated else it
    distinct = ({translation.text: translation for translation in found[::-1]}.values() for found in lists)
    return [with_alternatives(best_first(found)) for found in distinct]


def _with_terms(model: Model, glossary: Glossary, sentence: str, translation: Translation, fixed: int) -> str:
    """Returns the text with each term in it. Its first `fixed` characters do not change."""
    sentence, text = unicodedata.normalize("NFC", model.source.clean(sentence)), translation.text
    wanted = [(glossary.targets[term], (start, end)) for term, start, end in glossary.sources.find(sentence)]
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
        if taken is None or share[taken].max() < min(_MIN_ATTENTION, share.max() / 2):
            missing.append((term, share))
            continue
        free[taken] = False
        if editable[taken[0]]:  # its case may need fixing
            edits.append(((units[taken[0]][0], units[taken[-1]][1]), term))
    for term, share in missing:
        span = _place(text, units, np.where(free & editable, share, -1))
        free[_within(units, span)] = False
        edits.append((span, term))
    return _edited(text, edits, model.target.config)


def _within(units: list[Span], span: Span) -> list[int]:
    return [index for index, (start, end) in enumerate(units) if span[0] <= start and end <= span[1]]


def _place(text: str, units: list[Span], shares: np.ndarray) -> Span:
    """Returns the words that attend to the term, or an empty span. A word with a share of -1 must stay."""
    if not len(shares) or shares.max() < 0:
        return len(text), len(text)
    best = int(shares.argmax())
    if shares[best] < _MIN_ATTENTION:
        return units[best][1], units[best][1]

    def edge(index: int, way: int) -> int:
        if 0 <= index + way < len(units) and shares[index + way] > _MIN_NEIGHBOUR_ATTENTION:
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
            term = f" {term}" if config.print_spaces and text else term
        elif start == 0 and text[:1].isupper() and term.islower():  # a sentence keeps its capital
            term = capitalize(term, config.matching_rules)
        text = text[:start] + term + text[end:]
    return text
