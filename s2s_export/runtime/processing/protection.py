"""Turns a line as people type it into segments that look like the model's training sentences."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise

from s2s_export.bundle.spec import TextProcessing
from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.processing.markup import (
    BLOCK_TAG,
    is_lone_variable,
    with_letters_decoded,
    with_tags_outside_words,
)
from s2s_export.runtime.processing.masking import Masker
from s2s_export.runtime.processing.segment import ANY_MARK, SPAN_MARK, TAG_MARK, Marks, Segment, Span
from s2s_export.text.languages import NUMBER_SIGNS
from s2s_export.text.patterns import lazy_pattern
from s2s_export.text.sentences import split_sentences
from s2s_export.text.spans import NUMBER, span_pattern
from s2s_export.text.terms import Glossary, Terms
from s2s_export.text.tokenizers import Tokenizer
from s2s_export.text.word_list import WordLists, word_pattern

_LINE_BREAKS = lazy_pattern("[\t\n\v\f\r\x1c-\x1f\x85\u2028\u2029]+")
_ONLY_WORDS = lazy_pattern(rf"(?:[^\W\d_{NUMBER_SIGNS}]++(?:, |[ -]))*+[^\W\d_{NUMBER_SIGNS}]++[.!?]?")
_STAND_IN = "Xxxx"  # the sentence splitter takes this for a name


class Protector:
    def __init__(self, config: TextProcessing, words: WordLists, tokenizer: Tokenizer) -> None:
        self.config, self._clean = config, tokenizer.clean
        self._masker = Masker(config, words.source, tokenizer)
        self.read_simply = self._masker.words.read_simply

    @classmethod
    def of(cls, model: Model) -> Protector | None:
        return cls(model.spec.text, model.words, model.source) if model.spec.text and model.words else None

    def segments(self, line: str, language: str | None, glossary: Glossary | None = None) -> list[Segment]:
        """Returns at least one segment. Without a `language`, the line is not split."""
        marks = Marks()
        if _ONLY_WORDS.fullmatch(line) and not glossary:
            text = self._masker.words.with_foreign_words_marked(line, marks)
            return self._masker.segments(self._clean(text), marks, language is not None)
        line = _LINE_BREAKS.sub(" ", line).strip()
        if not any(map(str.isalpha, line)) and self._masker.copies_as_it_is(line) and not glossary:
            return self._masker.segments(
                marks.add("letterless", line) if self._clean(line) else "", marks, False
            )
        text = self._masker.words.with_foreign_words_marked(self._marked(line, marks, glossary), marks)
        text = with_tags_outside_words(self._clean(text), marks, self._masker.words.is_readable)
        found = []
        sentences = [text] if language is None else list(self._sentences(text, marks, language))
        for sentence, following in pairwise([*sentences, ""]):
            found += self._masker.segments(sentence.strip(), marks, language is not None)
            found[-1].touches_next = not sentence.endswith(" ") and bool(
                TAG_MARK.search(sentence[-1:] + following[:1])
            )
        return found

    def _marked(self, line: str, marks: Marks, glossary: Glossary | None) -> str:
        """Replaces the spans that patterns find, before cleaning or sentence splitting can harm them."""
        found = [
            (*it.span(), str(it.lastgroup), None) for it in span_pattern(self.config.copied).finditer(line)
        ]
        spans = self._with_terms(line, found, *glossary) if glossary else found
        closed, parts, done = set(re.findall(r"</([\w:.-]+)", line)), [], 0
        for start, end, kind, output in spans:
            if kind == "tags" and is_lone_variable(line, start, end, closed):
                kind = "variables"
            typed = line[start:end]
            is_letter = (
                kind == "variables" and (letter := with_letters_decoded(typed)).isalpha() and typed[0] == "&"
            )
            parts += [
                line[done:start],
                letter if is_letter else marks.mark(Span(kind, typed, output or typed)),
            ]
            done = end
        return "".join([*parts, line[done:]])

    def _with_terms(
        self, line: str, spans: list[tuple[int, int, str, None]], terms: Terms, targets: Mapping[str, str]
    ) -> list[tuple[int, int, str, str | None]]:
        """A term that the model could not read becomes a span. The others are edited into the output."""
        owner: list[int | None] = [None] * len(line)
        for index, (start, end, *_) in enumerate(spans):
            owner[start:end] = [index] * (end - start)
        kept: dict[object, tuple[int, int, str, str | None]] = dict(enumerate(spans))
        inside_numbers = {at for it in NUMBER.finditer(line) for at in range(it.start() + 1, it.end())}
        new_words = (it for it in word_pattern().finditer(line) if not self._masker.words.knows(it[0]))
        in_new_words = {at for it in new_words for at in range(*it.span()) if owner[at] is None}
        for term, start, end in terms.find(line):
            touched = {index for index in owner[start:end] if index is not None}
            if not inside_numbers.isdisjoint([start, end]) or any(
                spans[it][0] < start or spans[it][1] > end or spans[it][2] == "tags" for it in touched
            ):
                continue  # such as a word inside a URL
            # A new word that touches the term could take it into a name.
            is_near_new = not in_new_words.isdisjoint(range(start - 2, end + 2))
            if touched or is_near_new or not _ONLY_WORDS.fullmatch(line, start, end):
                for index in touched:
                    del kept[index]
                kept[start, end] = start, end, "term", targets[term]
        return sorted(kept.values())

    def _sentences(self, text: str, marks: Marks, language: str) -> Iterator[str]:
        edges = {it.start() for it in TAG_MARK.finditer(text) if BLOCK_TAG.match(marks[it[0]].typed)}
        starts = [it + 1 if marks[text[it]].typed[1] == "/" else it for it in edges]
        starts = [it + (text[it : it + 1] == " ") for it in starts]
        for start, end in pairwise(sorted({0, *starts, len(text)}) if text else [0, 0]):
            block = text[start:end]
            shown = TAG_MARK.sub("", SPAN_MARK.sub(_STAND_IN, block))
            lengths = list(map(len, split_sentences(shown, language, str)))
            widths = (len(_STAND_IN) * bool(SPAN_MARK.match(it)) if ANY_MARK.match(it) else 1 for it in block)
            before = list(accumulate(widths, initial=0)) if len(lengths) > 1 else []
            cuts = [bisect_left(before, it) for it in accumulate(lengths[:-1])]
            yield from (block[left:right] for left, right in pairwise([0, *cuts, len(block)]))
