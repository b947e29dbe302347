"""Aligns a translation's words to source words, by attention."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.translation import Translation
from s2s_export.text.terms import overlaps, visible_length, visible_spans

_WORD = re.compile(r"\S+")
_MARK_WEIGHT = 0.01  # a full stop says little of the word that it touches

Span = tuple[int, int]


def attention_between(
    model: Model, translation: Translation, spans: Sequence[Span], source_spans: Sequence[Span]
) -> np.ndarray:
    """Returns the mean attention [span, source span]. Source spans are in units of `visible_length`."""
    assert translation.source_tokens is not None
    weights = np.reshape(
        translation.attention or (), (len(translation.tokens), len(translation.source_tokens))
    )
    written, read = model.target.spelled(translation.tokens), model.source.spelled(translation.source_tokens)
    worth = np.array([1 if re.search(r"\w", token) else _MARK_WEIGHT for token in written])
    tokens = overlaps(written, visible_spans(translation.text, spans)).T * worth
    shares = tokens / np.maximum(tokens.sum(1, keepdims=True), _MARK_WEIGHT)
    found: np.ndarray = shares @ weights @ overlaps(read, source_spans)
    return found


def with_alignments(model: Model, translation: Translation, line: str) -> Translation:
    """Aligns the whitespace-separated words of the translation to those of the line as typed."""
    pairs: tuple[tuple[int, int], ...] = ()
    if translation.text and translation.attention:
        ends = np.cumsum([visible_length(model.source.clean(word)) for word in line.split()]).tolist()
        words = [match.span() for match in _WORD.finditer(translation.text)]
        source_words = list(zip([0, *ends], ends, strict=False))
        shares = attention_between(model, translation, words, source_words)
        if model.spec.text:  # the words of one span share their attention, so each goes to its own copy
            written, typed = (
                [it.strip(".,;:!?") for it in text.split()] for text in (translation.text, line)
            )
            shares *= 1 + np.equal.outer(written, typed)
        best = shares.argmax(1)
        pairs = tuple((source_word, word) for word, source_word in enumerate(best.tolist()))
    return replace(translation, alignments=pairs)
