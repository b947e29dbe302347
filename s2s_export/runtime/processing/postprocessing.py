"""Turns hypotheses into Translations, and joins the sentences of a line."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain

import numpy as np

from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.processing.alignment import with_alignments
from s2s_export.runtime.processing.markup import with_letters_decoded
from s2s_export.runtime.processing.preprocessing import Sentences
from s2s_export.runtime.search.hypotheses import Hypothesis
from s2s_export.runtime.translation import Translation
from s2s_export.text.languages import UNSPACED
from s2s_export.text.patterns import lazy_pattern
from s2s_export.text.terms import visible_length
from s2s_export.text.tokenizers import UNKNOWN, Tokenizer

_BLANK = Translation("")
_WIDE_STOPS = tuple("。！？」』，；：")  # take no space after them
_LAST_WORD_BACKWARDS = lazy_pattern(rf"\s*[^\s{UNSPACED}]*[{UNSPACED}]?\s*")


def scored_pair(
    model: Model, batch: Sentences, index: int, target: str, found: Hypothesis | None, options: DecodeOptions
) -> Translation:
    """`found` is None for a blank source, whose only translation is a blank."""
    if found is None:
        return Translation(target, -math.inf if model.target.clean(target) else 0.0)
    scored = to_translation(model, batch, index, found, options, may_copy=False)
    tokens = tuple(model.target.typed_tokens(target)) if UNKNOWN in found.ids else scored.tokens
    return replace(
        scored, text=target, tokens=tokens, unknown=tuple(it for it in scored.unknown if it not in target)
    )


def to_translation(
    model: Model,
    batch: Sentences,
    index: int,
    hypothesis: Hypothesis,
    options: DecodeOptions,
    may_copy: bool = True,
) -> Translation:
    sentence, source = batch.sentences[index], batch.ids[index]
    copies = may_copy and model.spec.copies_unknown
    target, truncated = model.target, hypothesis.truncated
    length, ordered = len(hypothesis.ids) - (0 if truncated else 1), target.in_reading_order
    ids = ordered(hypothesis.ids[:length])
    tokens = list(map(target.tokens.__getitem__, ids))
    source_tokens = rows = None
    if options.attention or (copies and UNKNOWN in ids):
        weights = ordered(list(hypothesis.attention[:length]))
        positions, words = model.source.typed_words(sentence)
        for place in np.flatnonzero(np.equal(ids, UNKNOWN) & copies):
            tokens[place] = words[weights[place][positions].argmax()]
        if options.attention:
            source_tokens = tuple(model.source.typed_tokens(sentence))
            rows = tuple(tuple(row[positions].tolist()) for row in weights)
    log_probs = (*ordered(hypothesis.log_probs[:length]), *hypothesis.log_probs[length:])
    return Translation(
        target.join(tokens),
        hypothesis.score,
        tuple(tokens),
        log_probs,
        truncated,
        source_tokens,
        rows,
        unknown=_unread(model.source, sentence, source, tokens) if UNKNOWN in source else (),
        incomplete=model.spec.may_omit(len(source), len(hypothesis.ids)),
    )


def _unread(tokenizer: Tokenizer, sentence: str, ids: list[int], written: list[str]) -> tuple[str, ...]:
    read = zip(
        tokenizer.typed_words(sentence)[0], tokenizer.spelled(tokenizer.typed_tokens(sentence)), strict=False
    )
    unread = (token.replace("▁", "") or token for place, token in read if ids[place] == UNKNOWN)
    return tuple(dict.fromkeys(token for token in unread if token not in written))


def finish_line(model: Model, batch: Sentences, line: int, sentences: list[Translation]) -> Translation:
    """Joins the sentences and adds alignments. The line's k-th best joins each sentence's k-th best."""
    options = batch.options
    if line in batch.errors:
        return Translation("", error=batch.errors[line])
    if len(sentences) == 1 and not (options.alignments or options.glossary):
        return sentences[0]
    lists = [n_best_list(best) for best in sentences]
    if not options.reports_attention:  # a paragraph's attention would become one large matrix
        lists = [[without_attention(it) for it in found] for found in lists]
    segments = (batch.segments.get(batch.slices[line].start + index) for index in range(len(lists)))
    ranks, gaps = range(max(map(len, lists))), ["" if it and it.touches_next else " " for it in segments]
    joined = [_join([found[min(rank, len(found) - 1)] for found in lists], gaps) for rank in ranks]
    if options.alignments:
        typed = with_letters_decoded(batch.lines[line]) if batch.is_processed else batch.lines[line]
        joined = [with_alignments(model, translation, typed) for translation in joined]
    return with_alternatives(joined if options.attention else list(map(without_attention, joined)))


def without_attention(translation: Translation) -> Translation:
    return replace(translation, attention=None, source_tokens=None)


def beginnings(model: Model, whole: Translation, skipped: int) -> Iterator[Translation]:
    """Yields a finished translation as it would have grown, from the token after the `skipped` ones."""
    before = list(accumulate(map(visible_length, whole.text), initial=0))
    ends = accumulate(map(visible_length, model.target.spelled(whole.tokens)))
    for count, end in list(enumerate(ends, 1))[skipped:-1]:
        yield replace(
            whole,
            text=whole.text[: bisect_right(before, end) - 1].rstrip(),
            tokens=whole.tokens[:count],
            log_probs=whole.log_probs[:count],
            truncated=True,
            attention=whole.attention and whole.attention[:count],
        )
    yield whole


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


def _join(parts: list[Translation], gaps: list[str]) -> Translation:
    if len(parts) == 1:
        return parts[0]
    truncated = any(part.truncated for part in parts)
    log_probs = [value for part in parts for value in part.log_probs[: len(part.tokens)]]
    ends = sum(value for part in parts for value in part.log_probs[len(part.tokens) :])
    texts = (
        it.text if it.text.endswith(_WIDE_STOPS) else it.text + gap
        for it, gap in zip(parts, gaps, strict=True)
        if it.text
    )
    scores = [part.score for part in parts if part.score] or [0.0]  # a part that was only copied has none
    joined = Translation(
        "".join(texts).rstrip(" "),
        sum(scores) / len(scores),
        tuple(chain.from_iterable(part.tokens for part in parts)),
        tuple(log_probs) if truncated else (*log_probs, ends),
        truncated,
        unknown=tuple(dict.fromkeys(chain.from_iterable(part.unknown for part in parts))),
        incomplete=any(part.incomplete for part in parts),
    )
    if all(part.attention is None for part in parts):
        return joined
    source_tokens = tuple(chain.from_iterable(part.source_tokens or () for part in parts))
    starts = accumulate((len(part.source_tokens or ()) for part in parts), initial=0)
    attention = tuple(
        ((0.0,) * start + row + (0.0,) * (len(source_tokens) - start - len(row)))
        for part, start in zip(parts, starts, strict=False)
        for row in part.attention or ()
    )
    return replace(joined, source_tokens=source_tokens, attention=attention)
