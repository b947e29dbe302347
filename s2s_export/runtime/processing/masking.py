"""Prepares one sentence: restores its case and its final stop, and masks its spans with placeholders."""

import re
import unicodedata
from itertools import pairwise

from s2s_export.bundle.spec import TextProcessing
from s2s_export.runtime.processing.segment import (
    ANY_MARK,
    SOLID,
    SPAN_MARK,
    SPAN_MARKS,
    TAG_MARK,
    TAG_MARKS,
    Marks,
    Segment,
    Span,
    Tag,
)
from s2s_export.runtime.processing.words import WordReader
from s2s_export.text.casing import as_first_word
from s2s_export.text.clauses import cut_into_clauses
from s2s_export.text.languages import NUMBER_SIGNS, combining_signs
from s2s_export.text.patterns import lazy_pattern
from s2s_export.text.spans import NUMBER, PLACEHOLDERS
from s2s_export.text.tokenizers import Tokenizer
from s2s_export.text.word_list import WordList, word_pattern

_LOOK_ALIKES = ['"“”„«»', "'’‘‚‹›`´", "-–—‑−", ",，、", ".。", "?？", "!！", ":：", ";；", "(（", ")）"]
_BULLET = lazy_pattern(rf"(?:[-–—*•·#>]{{1,6}}|[0-9]{{1,2}}\)|\[[ x]\])[ {TAG_MARKS}]")
_PAUSES, _STOPS = ",;:，、；：–—-", ".!?…。！？"
_NEIGHBOURS = lazy_pattern(rf"([{SPAN_MARKS}])(?=(,? |[-/.:,]?)([{SPAN_MARKS}]))")
_SPACED_NEIGHBOURS = {
    *((kind, kind) for kind in ("names", "foreign", "numbers", "emoji", "symbols")),
    ("numbers", "symbols"),
    ("symbols", "numbers"),
}
_USUAL_SPANS = 5  # with more, a model begins to mix them up
_SEVERAL_STOPS = lazy_pattern(r"(?<=[^ .!?]) ?[.!?]{2,}$")
_ENCLOSED = lazy_pattern(r'\([^()]+\)|\[[^\[\]]+\]|"[^"]+"')
_ABBREVIATION = lazy_pattern(rf"[{SPAN_MARKS}]\.(?= ?[\w{SPAN_MARKS}])")
_TAG_RUN = lazy_pattern(rf"( ?)([{TAG_MARKS}](?: ?[{TAG_MARKS}])*)( ?)")


class Masker:
    def __init__(self, config: TextProcessing, known: WordList, tokenizer: Tokenizer) -> None:
        self._config, self._known = config, known
        self.words = WordReader(config, known, tokenizer)
        self._as_word, self._stop = tokenizer.as_word, config.stops[0] if config.stops else ""
        unread = NUMBER_SIGNS + ("" if "_" in config.marks else "_")
        self._symbol = lazy_pattern(rf"[^\w\s{re.escape(config.marks)}{SPAN_MARKS}{TAG_MARKS}]+|[{unread}]+")
        self._look_alikes = {
            ord(typed): usual
            for group in _LOOK_ALIKES
            for usual in [it for it in config.marks if it in group][:1]
            for typed in group
            if typed not in config.marks
        }

    def copies_as_it_is(self, letterless: str) -> bool:
        copied = self._config.copied
        return "letterless" in copied and ("numbers" in copied or not any(map(str.isdigit, letterless)))

    def segments(self, sentence: str, marks: Marks, may_cut: bool) -> list[Segment]:
        text = sentence
        if "numbers" in self._config.copied and not text.replace(" ", "").rstrip(".").isalpha():
            text = NUMBER.sub(lambda it: marks.add("numbers", it[0]), text)
        text, in_capitals, unknown = self.words.with_usual_words(text, marks)
        if not word_pattern().search(text) and self.copies_as_it_is(text):
            return [Segment("", lead=_span(text, marks))]
        cuts, most = may_cut and self._config.longest, _USUAL_SPANS if may_cut else len(PLACEHOLDERS)
        clauses = cut_into_clauses(text, self._known, self._config.longest) if cuts else [text]
        found = [segment for clause in clauses for segment in self._segments(clause.strip(), marks, most)]
        for index, segment in enumerate(found):
            segment.continues, segment.in_capitals = index > 0, in_capitals
        first = word_pattern().search(sentence)
        found[0].unknown, found[0].is_lowercase = unknown, bool(first and first[0][0].islower())
        return found

    def _segments(self, clause: str, marks: Marks, most: int) -> list[Segment]:
        """Returns one segment, or more if the clause has over `most` spans."""
        lead, text, trail, stop = self._edges(clause, marks)
        text = text.translate(self._look_alikes) if not text.isascii() or "`" in text else text
        text = self._symbol.sub(lambda it: self._mark_symbol(it, marks), text)
        text = _merged(text, marks) if marks else text
        cuts, places = [0], [it.start() for it in SPAN_MARK.finditer(text)]
        for index in range(most, len(places), most):
            comma = text.rfind(", ", places[index - 1], places[index])
            cuts.append(comma + 2 if comma >= 0 else places[index])
        found = []
        for start, end in pairwise(cuts):
            part = text[start:end].rstrip()
            found.append(self._segment(part.removesuffix(","), self._stop, marks))
            found[-1].trail = _span("," if part.endswith(",") else "", marks)
        found.append(self._segment(text[cuts[-1] :], stop, marks))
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
        if self._stop and (stops := _SEVERAL_STOPS.search(clause, max(start, end - 20), end)):
            end = stops.start()
        elif _ENCLOSED.fullmatch(clause, start, end) and clause[start] not in self._config.marks:
            start, end = start + 1, end - 1
        start, end = _with_paired_tags(clause, start, end, marks)
        text = clause[start:end]
        bare = TAG_MARK.sub("", text).rstrip() if marks else text
        stop = ""
        if self._stop and bare and not re.search(rf"[{_STOPS}]\W{{0,3}}$", bare[-4:]):
            # A stop that the model never saw has moved to the trail.
            stop = self._stop if clause[end:][:1] in tuple("!….") else self.words.stop_for(bare)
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
        text = as_first_word(text, self._known)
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

    def with_its_stop(found: re.Match[str]) -> str:
        span = marks[found[0][0]]
        return marks.add("names", found[0]) if span.kind == "names" and len(span.typed) <= 4 else found[0]

    text = _ABBREVIATION.sub(with_its_stop, text)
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
        separates = " " in run[0] or (SOLID.match(plain[-1:]) and SOLID.match(text, run.end()))
        plain, done = plain + (" " if separates else ""), run.end()
    return plain + text[done:], tuple(tags)
