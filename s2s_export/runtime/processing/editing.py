"""Edits a translation so that its text, tokens, log-probabilities and attention stay in step."""

import re
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise

import numpy as np

from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.processing.alignment import attention_between
from s2s_export.runtime.processing.markup import place_tags
from s2s_export.runtime.processing.segment import SOLID, Segment, Span, Tag
from s2s_export.runtime.translation import Translation
from s2s_export.text.languages import UNSPACED, capitalize, uppercase
from s2s_export.text.patterns import lazy_pattern
from s2s_export.text.spans import PLACEHOLDER, PLACEHOLDERS
from s2s_export.text.terms import unit_pattern, visible_length, visible_spans

_FINAL_STOP = lazy_pattern(r"[.!?。！？।](?=[\"'”’»)]*$)")
_OUT_OF_ORDER_COST = 0.5  # where attention is unsure, spans keep their order
_INSIDE_WORD = lazy_pattern(r"(?<=\w)[-'’]\w|(?<=\w[-'’])\w")
_MARK_CERTAINTY = 2.0  # twice what attention can give, so that no element takes a mark to avoid being empty
_UNSPACED = lazy_pattern(f"[{UNSPACED}]")
_TAG = "\ufdd1"  # a noncharacter, which holds a tag's place in the text


@dataclass
class EditedOutput:
    model: Model
    original: Translation
    text: str
    tokens: list[str]
    log_probs: list[float]
    """Tokens that are removed add their log-probability to the next, and inserted ones have 0."""
    rows: list[tuple[float, ...]] | None

    @classmethod
    def of(cls, model: Model, it: Translation) -> EditedOutput:
        log_probs = [*it.log_probs, 0.0][: len(it.tokens) + 1]
        return cls(
            model, it, it.text, [*it.tokens], log_probs, None if it.attention is None else [*it.attention]
        )

    def drop_stray_placeholders(self, wanted: str) -> None:
        """Of a placeholder that was written twice, the likelier copy stays."""
        found = PLACEHOLDER.findall(self.text)
        if len(found) == len(set(found).intersection(wanted)):
            return
        places = [index for index, token in enumerate(self.tokens) if PLACEHOLDER.search(token)]
        likeliest = {self.tokens[index]: index for index in sorted(places, key=self.log_probs.__getitem__)}
        for index in reversed(places):
            if self.tokens[index] not in tuple(wanted) or likeliest[self.tokens[index]] != index:
                self._remove(index)
                if index and self.tokens[index - 1] in ("▁", " ") and self._is_followed_by_gap(index):
                    self._remove(index - 1)
        self.text = self.model.target.join(self.tokens)

    def drop_final_stop(self) -> str:
        if not (self.tokens and (stop := _FINAL_STOP.search(self.text))):
            return ""
        self.text = (self.text[: stop.start()] + self.text[stop.end() :]).rstrip()
        index = max((i for i, it in enumerate(self.tokens) if stop[0] in it), default=None)
        if index is not None:
            self.tokens[index] = "".join(self.tokens[index].rsplit(stop[0], 1))
            if not visible_length(self.tokens[index]):
                self._remove(index)
        return stop[0]

    def recase(self, segment: Segment) -> None:
        assert self.model.words
        known = self.model.words.target
        if segment.in_capitals:
            self.text = uppercase(self.text, known.rules)
            self.tokens = [uppercase(token, known.rules) for token in self.tokens]
            return
        text = known.uncapitalized(self.text) if segment.continues else self.text
        if lacks_its_capital(self.model, segment, text):
            text = capitalize(text, known.rules)
        if text != self.text:
            first = next((index for index, token in enumerate(self.tokens) if self.text[0] in token), 0)
            self.tokens[first], self.text = self.tokens[first].replace(self.text[0], text[0], 1), text

    def space_spans(self, segment: Segment) -> None:
        """A span joins a word or another span only if it did in the source. A bracket clings as it did."""
        for span, placeholder in zip(segment.spans, PLACEHOLDERS, strict=False):
            before, _, after = segment.text.partition(placeholder)
            left, found, right = self.text.partition(placeholder)
            left += " " if SOLID.match(left[-1:]) and not SOLID.match(before[-1:]) and found else ""
            right = (" " if SOLID.match(right[:1]) and not SOLID.match(after[:1]) else "") + right
            self.text = left + found + right
            if span.kind == "symbols" and before[-1:].strip() and not after[:1].isalnum():
                self.text = self.text.replace(f" {placeholder}", placeholder)
            elif span.kind == "symbols" and after[:1].isalnum() and not before[-1:].isalnum():
                self.text = self.text.replace(f"{placeholder} ", placeholder)

    def insert_placeholder(self, placeholder: str, segment: Segment) -> None:
        """It goes after the word that translates the text before it, or before the one for the text after."""
        at, source = segment.text.index(placeholder), segment.text
        units = [it.span() for it in unit_pattern().finditer(source)]
        before = [it for it in units if it[1] <= at][-1:] or [(0, 0)]
        after = [it for it in units if it[0] > at][:1] or [(len(source), len(source))]
        words, shares = self._shares(visible_spans(source, [*before, (at, at + 1), *after]))
        gains = np.zeros(len(words) + 1)  # [words before the placeholder]
        gains[1:] += shares[:, 0]
        gains[:-1] += shares[:, 2] + shares[:, 1] / 2
        earlier = [
            i for i, (start, _) in enumerate(words) if self.text[start] in PLACEHOLDER.findall(source, 0, at)
        ]
        gains[: max(earlier, default=-1) + 1] -= _OUT_OF_ORDER_COST
        if at == 0:
            gains[0] = np.inf
        last = len(words) - bool(_FINAL_STOP.search(self.text))
        place = int(gains[: last + 1].argmax())
        position = words[place - 1][1] if place else 0
        space = self._space_at(position)
        self._insert(position, space + placeholder if place else placeholder + space, [placeholder])

    def insert_tags(self, segment: Segment) -> list[Tag]:
        edges = [0, *(tag.position for tag in segment.tags), len(segment.text)]
        runs = visible_spans(segment.text, pairwise(edges))
        words, shares = self._shares(runs)
        # A mark belongs with the same mark in the source, whatever it attends to.
        for row, (start, end) in zip(shares, words, strict=True):
            holders = [self.text[start:end] in segment.text[left:right] for left, right in pairwise(edges)]
            if not (SOLID.match(self.text, start) or self.text[start].isalnum()) and any(holders):
                row[:] = np.multiply(holders, row + 1e-3) * _MARK_CERTAINTY / np.dot(holders, row + 1e-3)
        shares = (shares + 1e-9) * [end > start for start, end in runs]
        placed = place_tags(segment.tags, shares)
        for place, group in reversed([(key, [*it]) for key, it in groupby(placed, lambda pair: pair[0])]):
            start = words[place - 1][1] if place else 0
            end = words[place][0] if place < len(words) else len(self.text)
            has_gap, tags = end > start, [tag for _, tag in group]
            # Closing tags stay with the word before them, and the gap follows them.
            closing = next((i for i, tag in enumerate(tags) if not _clings_left(tag)), len(tags))
            opening = _TAG * (len(tags) - closing) + (" " if has_gap and _stands_alone(tags[-1]) else "")
            if opening and place and not has_gap and tags[closing].space_before:
                opening = self._space_at(end) + opening
            self._insert(end, opening, [_TAG] * (len(tags) - closing))
            self._insert(start, _TAG * closing, [_TAG] * closing)
        return [tag for _, tag in placed]

    def finished(self, segment: Segment, tags: list[Tag], trail: Span | None) -> Translation:
        def filled(texts: list[str], spans: list[str]) -> list[str]:
            table, waiting = dict(zip(map(ord, PLACEHOLDERS), spans, strict=False)), iter(tags)
            pattern = re.compile(f"[{PLACEHOLDERS}{_TAG}]")
            return [
                pattern.sub(lambda it: next(waiting).text if it[0] == _TAG else table[ord(it[0])], text)
                for text in texts
            ]

        outputs, lead = [span.output for span in segment.spans], segment.lead
        [text], tokens = (
            filled([self.text], outputs),
            filled(self.tokens, outputs) if outputs or tags else self.tokens,
        )
        before, after = [lead.output] if lead else [], [trail.output] if trail else []
        log_probs = [0.0] * len(before) + self.log_probs[:-1] + [0.0] * len(after)
        result = replace(
            self.original,
            text="".join([*before, text, *after]).strip(),
            tokens=(*map(str.strip, before), *tokens, *map(str.strip, after)),
            log_probs=(*log_probs, *(() if self.original.truncated else self.log_probs[-1:])),
            source_tokens=None,
            attention=None,
            unknown=unknown_words(segment, self.original),
        )
        return result if self.rows is None else self._with_attention(result, segment, tags)

    def _with_attention(self, result: Translation, segment: Segment, tags: list[Tag]) -> Translation:
        """Shows the source as it was typed. Whatever was copied attends to its own source token."""
        read = [*(self.original.source_tokens or ())]
        rows = np.reshape(self.rows or (), (len(self.tokens), len(read)))
        if segment.added_stop and read:
            read[-1] = read[-1].removesuffix(segment.added_stop.strip())
            if not visible_length(read[-1]) and len(read) > 1:
                rows[:, -2] += rows[:, -1]
                rows, read = rows[:, :-1], read[:-1]
        ends = list(accumulate(map(visible_length, self.model.source.spelled(read)), initial=0))
        places = [
            min(bisect_left(ends, visible_length(segment.text[: it.position])), len(read))
            for it in segment.tags
        ]
        columns: list[str | Tag] = [*read]
        for place, tag in reversed([*zip(places, segment.tags, strict=True)]):
            columns.insert(place, tag)
        rows, waiting = np.insert(rows, np.array(places, int), 0, axis=1), iter(tags)
        for row, token in zip(rows, self.tokens, strict=True):
            if not row.any():
                own = next(waiting) if token == _TAG else token
                row[next((i for i, it in enumerate(columns) if it is own or it == token), 0)] = 1
        table = dict(zip(map(ord, PLACEHOLDERS), (span.typed for span in segment.spans), strict=False))
        typed = [it.translate(table) if isinstance(it, str) else it.text for it in columns]
        before, after = ([it.typed.strip()] if it else [] for it in (segment.lead, segment.trail))
        rows = np.pad(rows, (len(before), len(after)))
        for corner in [0] * len(before) + [-1] * len(after):
            rows[corner, corner] = 1
        attention = tuple(map(tuple, rows.tolist()))
        return replace(result, source_tokens=(*before, *typed, *after), attention=attention)

    def _shares(self, source_spans: list[tuple[int, int]]) -> tuple[list[tuple[int, int]], np.ndarray]:
        """Returns the output's words and marks, and their attention [word, source span]."""
        words: list[tuple[int, int]] = []
        for start, end in (it.span() for it in unit_pattern().finditer(self.text)):
            words.append((words.pop()[0] if _INSIDE_WORD.match(self.text, start) else start, end))
        if not words:
            return words, np.zeros((0, len(source_spans)))
        now = replace(
            self.original, text=self.text, tokens=tuple(self.tokens), attention=tuple(self.rows or ())
        )
        shares = attention_between(self.model, now, words, source_spans)
        # A placeholder's own position is certain.
        starts = list(accumulate(map(visible_length, self.original.source_tokens or ()), initial=0))
        for row, (start, end) in zip(shares, words, strict=True):
            if PLACEHOLDER.match(word := self.text[start:end]):
                at = next(
                    it for it, token in zip(starts, now.source_tokens or (), strict=False) if word in token
                )
                row[:] = [left <= at < right for left, right in source_spans]
        return words, shares

    def _space_at(self, position: int) -> str:
        is_spaced = self.text and not _UNSPACED.search(self.text, max(0, position - 1), position + 1)
        return self.model.target.config.space if is_spaced else ""

    def _is_followed_by_gap(self, index: int) -> bool:
        return index == len(self.tokens) or not self.tokens[index][:1].isalnum()

    def _insert(self, position: int, text: str, tokens: list[str]) -> None:
        ends = list(accumulate(map(visible_length, self.model.target.spelled(self.tokens)), initial=0))
        index = min(bisect_left(ends, visible_length(self.text[:position])), len(self.tokens))
        self.text = self.text[:position] + text + self.text[position:]
        self.tokens[index:index], self.log_probs[index:index] = tokens, [0.0] * len(tokens)
        if self.rows is not None:
            self.rows[index:index] = [(0.0,) * len(self.original.source_tokens or ())] * len(tokens)

    def _remove(self, index: int) -> None:
        self.log_probs[index + 1] += self.log_probs[index]
        del self.tokens[index], self.log_probs[index]
        if self.rows is not None:
            del self.rows[index]


def _clings_left(tag: Tag) -> bool:
    return tag.text[1] == "/" or (tag.space_after and not tag.space_before)


def _stands_alone(tag: Tag) -> bool:
    return tag.space_before and tag.space_after and tag.text[1] != "/"


def lacks_its_capital(model: Model, segment: Segment | None, text: str) -> bool:
    """The model writes a rare first word as it knows it, without a capital."""
    follows_typing = segment is not None and (segment.continues or segment.is_lowercase)
    return (
        text[:1].islower()
        and not follows_typing
        and bool(model.spec.text and model.spec.text.capitalizes_targets)
    )


def unknown_words(segment: Segment, translation: Translation) -> tuple[str, ...]:
    words = [word for word in segment.unknown if word.lower() not in translation.text.lower()]
    rest = [it for it in translation.unknown if not any(it in word for word in words)]
    return tuple(dict.fromkeys([*words, *rest]))
