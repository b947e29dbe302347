"""Turns hypotheses into Translations, and joins the sentences of a line."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, chain

import numpy as np

from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.processing.alignment import with_alignments
from s2s_export.runtime.search.hypotheses import Hypothesis
from s2s_export.runtime.translation import Translation
from s2s_export.text.languages import UNSPACED
from s2s_export.text.tokenizers import UNKNOWN

_BLANK = Translation("")
_WIDE_STOPS = tuple("。！？」』")  # take no space after them
_LAST_WORD_BACKWARDS = re.compile(rf"\s*[^\s{UNSPACED}]*[{UNSPACED}]?\s*")


def scored_pair(
    model: Model, source: str, target: str, found: Hypothesis | None, options: DecodeOptions
) -> Translation:
    """`found` is None for a blank source, whose only translation is a blank."""
    if found is None:
        return Translation(target, -math.inf if model.target.clean(target) else 0.0)
    scored = to_translation(model, source, found, options, may_copy=False)
    tokens = tuple(model.target.typed_tokens(target)) if UNKNOWN in found.ids else scored.tokens
    return replace(scored, text=target, tokens=tokens)


def to_translation(
    model: Model, sentence: str, hypothesis: Hypothesis, options: DecodeOptions, may_copy: bool = True
) -> Translation:
    copies = may_copy and model.spec.copies_unknown
    target, truncated = model.target, hypothesis.truncated
    length, ordered = len(hypothesis.ids) - (0 if truncated else 1), target.in_reading_order
    ids = ordered(hypothesis.ids[:length])
    tokens = list(map(target.tokens.__getitem__, ids))
    source_tokens = rows = None
    if options.attention or (copies and UNKNOWN in ids):
        weights = ordered(list(hypothesis.attention[:length]))
        positions, words = model.source.typed_words(sentence)
        for index in np.flatnonzero(np.equal(ids, UNKNOWN) & copies):
            tokens[index] = words[weights[index][positions].argmax()]
        if options.attention:
            source_tokens = tuple(model.source.typed_tokens(sentence))
            rows = tuple(tuple(row[positions].tolist()) for row in weights)
    log_probs = (*ordered(hypothesis.log_probs[:length]), *hypothesis.log_probs[length:])
    return Translation(
        target.join(tokens), hypothesis.score, tuple(tokens), log_probs, truncated, source_tokens, rows
    )


def finish_line(model: Model, line: str, sentences: list[Translation], options: DecodeOptions) -> Translation:
    """Joins the sentences and adds alignments. The line's k-th best joins each sentence's k-th best."""
    if len(sentences) == 1 and not (options.alignments or options.glossary):
        return sentences[0]
    lists = [n_best_list(best) for best in sentences]
    if not options.reports_attention:  # a paragraph's attention would become one large matrix
        lists = [[_without_attention(it) for it in found] for found in lists]
    ranks = range(max(map(len, lists)))
    joined = [_join([found[min(rank, len(found) - 1)] for found in lists]) for rank in ranks]
    if options.alignments:
        joined = [with_alignments(model, translation, line) for translation in joined]
    return with_alternatives(joined if options.attention else list(map(_without_attention, joined)))


def _without_attention(translation: Translation) -> Translation:
    return replace(translation, attention=None, source_tokens=None)


def settled_start(text: str) -> str:
    """Returns the start of a growing text that no later token can change.

    Subwords, escapes, combining marks and the spacing of punctuation all reach back into the last word.
    """
    return _LAST_WORD_BACKWARDS.sub("", text[::-1], count=1)[::-1]


def best_first[T: (Hypothesis, Translation)](found: Iterable[T]) -> list[T]:
    return sorted(found, key=lambda each: (each.truncated, -each.score))


def with_alternatives(translations: list[Translation]) -> Translation:
    """Returns the first translation with the others as its alternatives, or a blank if there are none."""
    if len(translations) > 1:
        return replace(translations[0], alternatives=tuple(translations[1:]))
    return translations[0] if translations else _BLANK


def n_best_list(best: Translation) -> list[Translation]:
    return [replace(best, alternatives=()), *best.alternatives] if best.alternatives else [best]


def _join(parts: list[Translation]) -> Translation:
    if len(parts) == 1:
        return parts[0]
    truncated = any(part.truncated for part in parts)
    log_probs = [value for part in parts for value in part.log_probs[: len(part.tokens)]]
    ends = sum(value for part in parts for value in part.log_probs[len(part.tokens) :])
    texts = (it.text if it.text.endswith(_WIDE_STOPS) else f"{it.text} " for it in parts if it.text)
    joined = Translation(
        "".join(texts).rstrip(" "),
        sum(part.score for part in parts) / len(parts),
        tuple(chain.from_iterable(part.tokens for part in parts)),
        tuple(log_probs) if truncated else (*log_probs, ends),
        truncated,
    )
    if parts[0].attention is None:
        return joined
    source_tokens = tuple(chain.from_iterable(part.source_tokens or () for part in parts))
    starts = accumulate((len(part.source_tokens or ()) for part in parts), initial=0)
    attention = tuple(
        ((0.0,) * start + row + (0.0,) * (len(source_tokens) - start - len(row)))
        for part, start in zip(parts, starts, strict=False)
        for row in part.attention or ()
    )
    return replace(joined, source_tokens=source_tokens, attention=attention)
