"""Hypotheses to Translations."""

import math
import re
from dataclasses import replace
from itertools import accumulate, chain

import numpy as np

from s2s_export.runtime.backend import Model
from s2s_export.runtime.hypotheses import Hypothesis
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translation import Translation
from s2s_export.text.languages import UNSPACED
from s2s_export.text.tokenizers import UNKNOWN

_BLANK = Translation("")
_WIDE_STOPS = tuple("。！？」』")  # take no space after them
_LAST_WORD_BACKWARDS = re.compile(rf"\s*[^\s{UNSPACED}]*[{UNSPACED}]?\s*")


def write(model: Model, sentence: str, hypothesis: Hypothesis, options: DecodeOptions) -> Translation:
    return _write(model, sentence, hypothesis, options, model.spec.copies_unknown)


def write_scored(
    model: Model, source: str, target: str, found: Hypothesis | None, options: DecodeOptions
) -> Translation:
    """Nothing is `found` for a blank source, whose only translation is a blank."""
    if found is None:
        return Translation(target, -math.inf if model.target.clean(target) else 0.0)
    written = _write(model, source, found, options, copies=False)
    if UNKNOWN in found.ids:
        written = replace(written, tokens=tuple(model.target.typed_tokens(target)))
    return replace(written, text=target)


def _write(
    model: Model, sentence: str, hypothesis: Hypothesis, options: DecodeOptions, copies: bool
) -> Translation:
    target, truncated = model.target, hypothesis.truncated
    length, ordered = len(hypothesis.ids) - (not truncated), target.in_reading_order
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


def join_sentences(sentences: list[Translation]) -> Translation:
    """A line's k-th best joins each sentence's k-th best, or its last."""
    if len(sentences) == 1:
        return sentences[0]
    lists = [(best, *best.alternatives) for best in sentences]
    ranks = range(max(map(len, lists)))
    return ranked([_join([found[min(rank, len(found) - 1)] for found in lists]) for rank in ranks])


def settled_start(text: str) -> str:
    """Of a text that is still growing, the start that no later token can change.

    Subwords, escapes, combining marks and the spacing of punctuation all reach back into the last word.
    """
    return _LAST_WORD_BACKWARDS.sub("", text[::-1], count=1)[::-1]


def ranked(translations: list[Translation]) -> Translation:
    """The first, with the others as its alternatives. None give a blank."""
    if len(translations) > 1:
        return replace(translations[0], alternatives=tuple(translations[1:]))
    return translations[0] if translations else _BLANK


def _join(parts: list[Translation]) -> Translation:
    truncated = any(part.truncated for part in parts)
    log_probs = [value for part in parts for value in part.log_probs[: len(part.tokens)]]
    ends = sum(value for part in parts for value in part.log_probs[len(part.tokens) :])
    joined = Translation(
        "".join(
            part.text + " " * (not part.text.endswith(_WIDE_STOPS)) for part in parts if part.text
        ).rstrip(" "),
        sum(part.score for part in parts) / len(parts),
        tuple(chain.from_iterable(part.tokens for part in parts)),
        (*log_probs, *[ends] * (not truncated)),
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
