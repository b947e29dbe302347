"""Learns from the training pairs what their translations copy and what their sentences look like."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from statistics import median

import numpy as np

from s2s_export.bundle.spec import TextProcessing
from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.processing.protection import Protector
from s2s_export.runtime.processing.targets import find_span, mask_target
from s2s_export.text.lines import spread
from s2s_export.text.pairs import Pair
from s2s_export.text.spans import NUMBER, PLACEHOLDERS, SPAN_KINDS, SpanKind, script_of, span_pattern
from s2s_export.text.tokenizers import Tokenizer
from s2s_export.text.word_list import USUAL, WordList, WordLists, word_pattern
from s2s_training.word_counts import RareWords, WordCounts, as_table

_SAMPLE = 100_000
_MIN_EVIDENCE, _MIN_COPIED_SHARE = 10, 0.25
_MIN_COPIED_NAME_SHARE = 0.03  # low, because in German most rare capitalized words are nouns
_NAMES_TO_LEARN_FROM = 1000
_MIN_SENTENCE_WORDS, _MIN_PROSE_WORDS = 3, 1000
_MIN_SCRIPT_SHARE, _MIN_MARK_SHARE = 0.005, 0.002
_STOP = re.compile(r" ?[.!?。！？।؟]$")
_MAY_HAVE_SPANS = re.compile(r"[^\w\s,-](?!$)|[\d_]")


def learn_text_processing(
    pairs: list[Pair], source: Tokenizer, target: Tokenizer, allowed: Collection[SpanKind]
) -> tuple[TextProcessing, WordLists]:
    sample = spread(pairs, _SAMPLE)
    copied = [kind for kind in _copied_kinds(sample) if kind in allowed]
    pattern = span_pattern(tuple(copied))

    def without_spans(text: str, tokenizer: Tokenizer) -> str:
        return tokenizer.clean(pattern.sub(" ", text) if _MAY_HAVE_SPANS.search(text) else text)

    has_sentences = (
        median(len(word_pattern().findall(it)) for it, _ in spread(sample, 2000)) >= _MIN_SENTENCE_WORDS
    )
    bare = [(without_spans(one, source), without_spans(other, target)) for one, other in pairs]
    counts = WordCounts(bare if has_sentences else [], source.config.matching_rules)
    target_counts = WordCounts(
        [(it, "") for _, it in spread(bare, _SAMPLE) if has_sentences], target.config.matching_rules
    )
    rare, scripts = counts.rare_words(), _scripts(it for it, _ in spread(bare, _SAMPLE))
    changes_script = scripts[:1] != _scripts(it for _, it in spread(bare, _SAMPLE))[:1]
    if not (has_sentences and _copies_names(rare, changes_script)):
        copied = [kind for kind in copied if kind != "names"]

    sources, targets = ([source.clean(it) for it in side] for side in zip(*sample, strict=True))
    stop_share = np.mean([bool(_STOP.search(it)) for it in sources])
    is_prose = has_sentences and (stop_share > 0.25 or len(counts) >= _MIN_PROSE_WORDS)
    lengths = [len(it) for it in sources]
    config = TextProcessing(
        copied=tuple(copied),
        scripts=scripts,
        marks=_marks(spread(bare, _SAMPLE)),
        capitalizes_sources=_begin_with_capitals(sources),
        capitalizes_targets=has_sentences and _begin_with_capitals(targets) and not target.config.lowercase,
        capitalizes_nouns=2 * rare.capitalized > rare.total,
        endings=counts.endings(),
        stops=_stops(sources) if has_sentences and stop_share > 0.8 else (),
        target_stops=_stops(targets),
        longest=int(max(np.quantile(lengths, 0.995), 2 * median(lengths))) if is_prose else 0,
    )
    return config, WordLists(
        WordList(
            counts.table("names" in copied, config.capitalizes_sources),
            source.config.matching_rules,
            config.endings,
        ),
        WordList(
            _only_spellings(target_counts.table(False, config.capitalizes_targets)),
            target.config.matching_rules,
        ),
    )


def with_earlier_words(words: WordLists, earlier: WordLists) -> WordLists:
    """A fine-tuned model still knows its earlier words, as they were."""
    source, target = (
        WordList(as_table([*new.entries.items(), *old.entries.items()]), old.rules, old.endings[1:])
        if old.table.size
        else old
        for new, old in zip(words, earlier, strict=True)
    )
    return WordLists(source, target)


def pair_masker(model: Model) -> Callable[[Pair], Pair] | None:
    """Returns a function that gives a pair as the model reads and writes it, if that differs."""
    if (protector := Protector.of(model)) is None:
        return None

    def mask(pair: Pair) -> Pair:
        if protector.read_simply(pair[0]) is pair[0]:
            return pair
        segment, *others = protector.segments(pair[0], None)
        if others or not segment.text:
            return pair
        source, target = segment.text, mask_target(model, segment, pair[1])
        for span, placeholder in zip(segment.spans, PLACEHOLDERS, strict=False):
            if placeholder not in target:  # this pair does not copy the span, so the model may learn why
                source = source.replace(placeholder, span.typed)
        return source, target

    return mask


def _only_spellings(table: np.ndarray) -> np.ndarray:
    """A target's word list serves only to restore letter case."""
    return np.stack([table[0], table[1] & USUAL])


def _copied_kinds(pairs: list[Pair]) -> list[SpanKind]:
    """A kind of span is copied unless the pairs show that it should not be."""
    seen, copied, pattern = Counter[str | None](), Counter[str | None](), span_pattern(SPAN_KINDS)
    for source, target in pairs:
        spans: list[tuple[str | None, str]] = []
        if _MAY_HAVE_SPANS.search(source):
            spans += [(it.lastgroup, it[0]) for it in pattern.finditer(source)]
            spans += [("numbers", it[0]) for it in NUMBER.finditer(pattern.sub(" ", source))]
        if not any(map(str.isalnum, source)):
            spans.append(("letterless", source.strip() or source))
        seen.update(kind for kind, _ in spans)
        copied.update(kind for kind, span in spans if find_span(span, target) >= 0)
    return [it for it in SPAN_KINDS if seen[it] < _MIN_EVIDENCE or copied[it] >= _MIN_COPIED_SHARE * seen[it]]


def _copies_names(rare: RareWords, changes_script: bool) -> bool:
    """Copying a new name beats guessing at it, unless the pairs are enough to learn transliteration."""
    can_learn = changes_script and rare.capitalized - rare.copied >= _NAMES_TO_LEARN_FROM
    least = _MIN_COPIED_SHARE if can_learn else _MIN_COPIED_NAME_SHARE
    return rare.capitalized < 3 * _MIN_EVIDENCE or rare.copied >= least * rare.capitalized


def _scripts(lines: Iterable[str]) -> tuple[str, ...]:
    counts = Counter[str]()
    for letter, count in Counter("".join(lines)).items():
        counts[script_of(letter)] += count if letter.isalpha() else 0
    return tuple(
        script for script, count in counts.most_common() if count > _MIN_SCRIPT_SHARE * counts.total()
    )


def _marks(pairs: list[Pair]) -> str:
    """The model reads common punctuation, and any other sign that the pairs do not copy."""
    seen, copied, sign = Counter[str](), Counter[str](), re.compile(r"[^\w\s]|_")
    for source, target in pairs:
        seen.update(signs := dict.fromkeys(sign.findall(source)).keys())
        copied.update(it for it in signs if it in target)
    common = max(3, _MIN_MARK_SHARE * len(pairs))
    return "".join(
        it
        for it, count in seen.most_common()
        if (count >= common and unicodedata.category(it)[0] in "PM")
        or (count >= _MIN_EVIDENCE / 2 and copied[it] < _MIN_COPIED_SHARE * count and not _is_quote(it))
    )


def _is_quote(sign: str) -> bool:
    """A rare kind of quotation mark is better read as the common kind."""
    return unicodedata.category(sign) in ("Pi", "Pf", "Ps")


def _begin_with_capitals(lines: list[str]) -> bool:
    return sum(it[:1].isupper() for it in lines) > 9 * sum(it[:1].islower() for it in lines)


def _stops(lines: list[str]) -> tuple[str, str]:
    """Returns the usual ending of a statement and that of a question. Either may be empty."""
    counts = Counter(stop[0] if (stop := _STOP.search(it)) else "" for it in lines)
    ranked = [stop for stop, count in counts.most_common() if count > _MIN_MARK_SHARE * len(lines)]
    statement = next((it for it in ranked if not it.endswith(tuple("?？؟"))), "")
    return statement, next((it for it in ranked if it.endswith(tuple("?？؟"))), statement)
