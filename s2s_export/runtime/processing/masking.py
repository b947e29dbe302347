"""Prepares one sentence: restores its case and its final stop, and masks its spans with placeholders."""

import re
import unicodedata
from itertools import pairwise

from s2s_export.bundle.spec import TextProcessing
from s2s_export.runtime.processing.segment import (
    ANY_MARK,
    SPAN_MARK,
    SPAN_MARKS,
    TAG_MARK,
    TAG_MARKS,
    Marks,
    Segment,
    Span,
    Tag,
)
from s2s_export.text.casing import as_first_word, is_oddly_cased, respelled
from s2s_export.text.clauses import cut_into_clauses
from s2s_export.text.languages import capitalize, combining_signs
from s2s_export.text.spans import NUMBER, PLACEHOLDERS, script_of
from s2s_export.text.tokenizers import Tokenizer
from s2s_export.text.word_list import ASKS, FIRST, NAME, WordList, word_pattern

_LOOK_ALIKES = ['"“”„«»', "'’‘‚‹›`´", "-–—‑−", ",，、", ".。", "?？", "!！", ":：", ";；", "(（", ")）"]
_BULLET = re.compile(rf"(?:[-–—*•·#>]{{1,6}}|[0-9]{{1,2}}\)|\[[ x]\])[ {TAG_MARKS}]")
_PAUSES, _STOPS = ",;:，、；：–—-", ".!?…。！？"
_OPENS_AFTER = re.compile(r"[.!?:\"„“«»]")
_NEIGHBOURS = re.compile(rf"([{SPAN_MARKS}])(?=(,? |[-/.:,]?)([{SPAN_MARKS}]))")
_SPACED_NEIGHBOURS = {
    *((kind, kind) for kind in ("names", "foreign", "numbers", "emoji", "symbols")),
    ("numbers", "symbols"),
    ("symbols", "numbers"),
}
_TAG_RUN = re.compile(rf"( ?)([{TAG_MARKS}](?: ?[{TAG_MARKS}])*)( ?)")


class Masker:
    def __init__(self, config: TextProcessing, known: WordList, tokenizer: Tokenizer) -> None:
        self._config, self._known = config, known
        self._has_words = bool(known.table.size)
        self._as_word, self._stop = tokenizer.as_word, config.stops[0] if config.stops else ""
        self._letters = {
            it for it in tokenizer.characters if it.isalpha() and script_of(it) in config.scripts
        }
        self.caseless = frozenset(it for it in self._letters if it.lower() == it.upper()) | {*" ,，、"}
        unread = "".join(it for it in "_²³¹¼½¾" if it not in config.marks)  # these count as \w
        self._symbol = re.compile(rf"[^\w\s{re.escape(config.marks)}{SPAN_MARKS}{TAG_MARKS}]+|[{unread}]+")
        self._look_alikes = {
            ord(typed): usual
            for group in _LOOK_ALIKES
            for usual in [it for it in config.marks if it in group][:1]
            for typed in group
            if typed not in config.marks
        }

    def knows(self, word: str) -> bool:
        return self._known.usual_spelling(word) is not None if self._has_words else not self._is_foreign(word)

    def copies_as_it_is(self, letterless: str) -> bool:
        copied = self._config.copied
        return "letterless" in copied and ("numbers" in copied or not any(map(str.isdigit, letterless)))

    def segments(self, sentence: str, marks: Marks, may_cut: bool) -> list[Segment]:
        text = sentence
        if "numbers" in self._config.copied and not text.replace(" ", "").rstrip(".").isalpha():
            text = NUMBER.sub(lambda it: marks.add("numbers", it[0]), text)
        text, in_capitals, unknown = self._with_usual_words(text, marks)
        if not word_pattern().search(text) and self.copies_as_it_is(text):
            return [Segment("", lead=_span(text, marks))]
        cuts = may_cut and self._config.longest
        clauses = cut_into_clauses(text, self._known, self._config.longest) if cuts else [text]
        found = [segment for clause in clauses for segment in self._segments(clause.strip(), marks)]
        for index, segment in enumerate(found):
            segment.continues, segment.in_capitals = index > 0, in_capitals
        found[0].unknown = unknown
        return found

    def _with_usual_words(self, text: str, marks: Marks) -> tuple[str, bool, tuple[str, ...]]:
        """Also says whether the text was in capitals, and lists the new words that the model must guess."""
        known, first_letter = self._known, self._config.first_letter
        found = list(word_pattern().finditer(text))
        typed = [it[0] for it in found]
        is_odd = self._has_words and bool(typed) and is_oddly_cased(typed, known, first_letter)
        words, kinds, changes = list(typed), dict[int, str](), False
        for index, word in enumerate(typed):
            if not is_odd and index and known.has(word):
                continue
            gap = text[found[index - 1].end() if index else 0 : found[index].start()]
            opens = bool(_OPENS_AFTER.search(gap)) if index else not SPAN_MARK.search(gap)
            usual = respelled(word, typed[index - 1] if index else "", opens, is_odd, known)
            if usual is None:
                usual, kinds[index] = self._new_word(word, is_odd)
            begins = opens and self._has_words and (not index or word.istitle() or is_odd)
            words[index] = as_first_word(usual, word, first_letter, known) if begins else usual
            changes |= words[index] != word
        self._extend_names(text, found, words, kinds, is_odd)
        for index, kind in kinds.items():
            if kind in ("names", "foreign"):
                words[index], changes = marks.add(kind, typed[index]), True
        if changes:
            gaps = (text[left.end() : right.start()] for left, right in pairwise(found))
            middle = "".join(word + gap for word, gap in zip(words, gaps, strict=False))
            text = text[: found[0].start()] + middle + words[-1] + text[found[-1].end() :]
        unknown = tuple(typed[index] for index, kind in kinds.items() if kind == "unknown")
        return text, is_odd and changes and "".join(typed).isupper(), unknown

    def _new_word(self, word: str, is_odd: bool) -> tuple[str, str]:
        """Returns the spelling for the model, and: foreign, names, unknown, or readable."""
        if self._is_foreign(word):
            return word, "foreign"
        if not self._has_words:
            return word, "readable"
        if readable := self._known.readable_spelling(word):
            has_capital = self._config.capitalizes_nouns if is_odd else word[0].isupper()
            if not is_odd and not word.isupper() and readable == word.lower():
                return word, "readable"
            return capitalize(readable, self._known.rules) if has_capital else readable, "readable"
        if "names" in self._config.copied and (is_odd or word.lower() != word):
            return word, "names"
        is_caseless = word.lower() == word.upper()  # then the tokenizer reports the letters that it lacks
        return word.title() if word.isupper() else word, "readable" if is_caseless else "unknown"

    def _extend_names(
        self, text: str, found: list[re.Match[str]], words: list[str], kinds: dict[int, str], is_odd: bool
    ) -> None:
        """Beside a name, a known name or a new capitalized word is part of it, as in Maria Rosenberg."""
        if not kinds or "names" not in self._config.copied:
            return

        def may_be_name(index: int) -> bool:
            if index in kinds:
                return kinds[index] in ("names", "readable") and (
                    kinds[index] == "names" or words[index].istitle()
                )
            return bool(self._known.flags(words[index]) & NAME)

        for index in sorted({it + step for it in kinds for step in (-1, 0)} & {*range(len(found) - 1)}):
            pair = index, index + 1
            is_sure = not is_odd or any(kinds.get(it, "names") == "names" for it in pair)
            touch = text[found[index].end() : found[index + 1].start()] == " "
            if is_sure and touch and all(map(may_be_name, pair)):
                kinds |= dict.fromkeys(pair, "names")

    def _is_foreign(self, word: str) -> bool:
        return not self._letters.issuperset(word) and any(
            unicodedata.category(it) in ("Ll", "Lu", "Lo") and script_of(it) not in self._config.scripts
            for it in word
        )

    def _segments(self, clause: str, marks: Marks) -> list[Segment]:
        """Returns one segment, or more if the clause has more spans than there are placeholders."""
        lead, text, trail, stop = self._edges(clause, marks)
        text = text.translate(self._look_alikes) if not text.isascii() or "`" in text else text
        text = self._symbol.sub(lambda it: self._mark_symbol(it, marks), text)
        text = _merged(text, marks) if marks else text
        starts = [it.start() for it in SPAN_MARK.finditer(text)][len(PLACEHOLDERS) :: len(PLACEHOLDERS)]
        parts = [text[start:end].strip() for start, end in pairwise([0, *starts, len(text)])]
        stops = [self._stop] * len(starts) + [stop]
        found = [self._segment(part, stop, marks) for part, stop in zip(parts, stops, strict=True)]
        found[0].lead, found[-1].trail = _span(lead, marks), _span(trail, marks)
        return found

    def _edges(self, clause: str, marks: Marks) -> tuple[str, str, str, str]:
        """Returns the lead, the text, the trail, and the stop that the text needs."""

        def is_decoration(character: str) -> bool:
            return character == " " or (character in marks and marks[character].kind in ("emoji", "tags"))

        start, end = 0, len(clause)
        while start < end and (is_decoration(clause[start]) or _BULLET.match(clause, start)):
            bullet = _BULLET.match(clause, start)
            start = bullet.end() if bullet else start + 1
        pauses = _PAUSES + "".join(it for it in _STOPS if it not in self._config.marks)
        while end > start and (is_decoration(clause[end - 1]) or (self._stop and clause[end - 1] in pauses)):
            end -= 1
        start, end = _with_paired_tags(clause, start, end, marks)
        text = clause[start:end]
        bare = TAG_MARK.sub("", text).rstrip() if marks else text
        stop = ""
        if self._stop and bare and not re.search(rf"[{_STOPS}]\W{{0,3}}$", bare[-4:]):
            words = word_pattern().findall(bare)
            asks = words and (self._known.flags(FIRST + words[0]) | self._known.flags(words[-1])) & ASKS
            stop = self._config.stops[1] if asks and clause[end:][:1] not in tuple(_STOPS) else ""
            stop = stop or self._stop
        return clause[:start], text, clause[end:], stop

    def _mark_symbol(self, symbol: re.Match[str], marks: Marks) -> str:
        """A hyphen, an apostrophe or a combining sign inside a word stays for the model to read."""
        text, start, end = symbol.string, *symbol.span()
        if text[start - 1 : start].isalpha() or unicodedata.category(text[start - 1])[0] == "M":
            joins = symbol[0] in "-'’" and text[end : end + 1].isalpha()
            if joins or re.match(f"[{combining_signs()}]", symbol[0]):
                return symbol[0]
        return marks.add("symbols", symbol[0])

    def _segment(self, text: str, stop: str, marks: Marks) -> Segment:
        if self._config.first_letter == "upper" and text[:1].islower():
            text = capitalize(text, self._known.rules)
        if not (marks and ANY_MARK.search(text)):
            return Segment(text + stop if text else "", added_stop=stop)
        spans = tuple(marks[it] for it in SPAN_MARK.findall(text))
        placeholders = map(self._as_word, PLACEHOLDERS)
        text, tags = _without_tags(SPAN_MARK.sub(lambda _: next(placeholders), text), marks)
        return Segment(text + stop, spans, tags, added_stop=stop)


def _span(text: str, marks: Marks) -> Span | None:
    return Span("edge", marks.typed(text), marks.output(text)) if text else None


def _with_paired_tags(clause: str, start: int, end: int, marks: Marks) -> tuple[int, int]:
    """Widens the text to the tags at its edges, unless no tag is inside: `<b>` must move with its `</b>`."""
    if marks and TAG_MARK.search(clause, start, end):
        tags = [it.start() for it in TAG_MARK.finditer(clause)]
        while start and start - 1 in tags:
            start -= 1
        while end in tags:
            end += 1
    return start, end


def _merged(text: str, marks: Marks) -> str:
    """Makes one span of neighbours that belong together, such as a number and its currency sign."""
    runs: list[list[int]] = []
    for pair in _NEIGHBOURS.finditer(text):
        kinds, gap = (marks[pair[1]].kind, marks[pair[3]].kind), pair[2]
        if " " not in gap or (kinds in _SPACED_NEIGHBOURS and (gap == " " or kinds[0] == "foreign")):
            if runs and runs[-1][1] == pair.end():
                runs[-1][1] = pair.end(3)
            else:
                runs.append([pair.start(), pair.end(3)])
    parts, done = [], 0
    for start, end in runs:
        parts += [text[done:start], marks.add(marks[text[start]].kind, text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


def _without_tags(text: str, marks: Marks) -> tuple[str, tuple[Tag, ...]]:
    plain, tags, done = "", list[Tag](), 0
    for run in _TAG_RUN.finditer(text):
        plain += text[done : run.start()]
        for it in TAG_MARK.finditer(text, *run.span(2)):
            spaces = text[it.start() - 1 : it.start()] == " ", text[it.end() : it.end() + 1] == " "
            tags.append(Tag(marks[it[0]].typed, len(plain), *spaces))
        plain, done = plain + (" " if " " in run[0] else ""), run.end()
    return plain + text[done:], tuple(tags)
