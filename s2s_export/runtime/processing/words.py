"""Decides for each word whether the model reads it, in which spelling, or whether it is copied as a name."""

import re
import unicodedata
from itertools import pairwise
from zlib import crc32

from s2s_export.bundle.spec import TextProcessing
from s2s_export.runtime.processing.segment import SPAN_MARK, Marks, Segment, Span
from s2s_export.text.casing import SENTENCE_START, is_in_capitals, is_oddly_cased, respelled
from s2s_export.text.languages import capitalize
from s2s_export.text.sentences import MAX_SENTENCE_CHARACTERS
from s2s_export.text.spans import PLACEHOLDERS, script_of
from s2s_export.text.tokenizers import Tokenizer
from s2s_export.text.word_list import ASKS, FIRST, NAME, WordList, word_pattern

_FIRST = FIRST.encode()
_PIECES_OF_A_RARE_WORD = 2
_UNIT = re.compile("[a-z]{1,2}")  # such as km


class WordReader:
    def __init__(self, config: TextProcessing, known: WordList, tokenizer: Tokenizer) -> None:
        self._config, self._known, self._as_word = config, known, tokenizer.as_word
        self._encode = tokenizer.encode
        self._added_tokens = tokenizer.config.start_token + tokenizer.config.end_token
        self._has_words, self._characters = bool(known.table.size), tokenizer.characters
        self._letters = {
            it for it in tokenizer.characters if it.isalpha() and script_of(it) in config.scripts
        }
        self._caseless = {it for it in self._letters if it.lower() == it.upper()} | {*" ,，、"}
        self._word_bytes = bytes({*"".join([*self._letters, " ,-'"]).encode()})
        self._stops = tuple(it for it in ".!?。！？" if it in config.marks) if config.stops else ("",)
        self._longest = config.longest or MAX_SENTENCE_CHARACTERS

    def read_simply(self, line: str) -> str | Segment | None:
        """A shortcut for most lines: one sentence in the usual case, with no spans but perhaps a new name.

        It returns the line itself if nothing changes, and None if the line needs a closer look.
        """
        has_stop = line.endswith(self._stops) and line[-2:-1] not in ".!?"
        if len(line) > self._longest or not (has_stop or line[-1:].isalpha()):
            return None
        bare = line.encode(errors="replace").rstrip(b".!?")
        words = (_FIRST + bare).replace(b", ", b" ").split(b" ")
        values = list(map(self._known.entries.get, map(crc32, words)))
        # Anything but letters rules the shortcut out, since a URL may have the checksum of a known word.
        new = len(words) if bare.translate(None, self._word_bytes) else values.count(None)
        if not new and has_stop:
            return line
        if 2 * new >= len(words) or not self._has_words:
            return line if has_stop and self._caseless.issuperset(line[:-1]) and line[:1].isalpha() else None
        typed, spans, unknown, at = line.split(" "), list[Span](), list[str](), -1
        for _ in range(new):
            at = values.index(None, at + 1)
            word, near = words[at].decode().removeprefix("" if at else FIRST), range(max(0, at - 1), at + 2)
            names = [
                it
                for it in near[: len(words) - near[0]]
                if not typed[it].islower() and _may_be_name(values[it])
            ]
            if not _is_one_word(word) or (at in names and len(names) > 1):
                return None
            previous = words[at - 1].decode().removeprefix(FIRST) if at and typed[at - 1][-1] != "," else ""
            usual, kind = respelled(word, previous, at == 0, False, self._known), "known"
            if usual is None:
                usual, kind = self._new_word(word, previous, False)
            if (
                kind == "foreign"
                or (kind == "known" and at)
                or (not at and not word.istitle())
                or len(spans) > 3
            ):
                return None
            if kind == "names":
                if typed[at + 1 :] and self._is_rare_and_capitalized(typed[at + 1].rstrip(",.!?")):
                    return None
                usual = self._as_word(PLACEHOLDERS[len(spans)])
                spans.append(Span(kind, word, word))
            unknown += [word] if kind == "unknown" else []
            typed[at] = typed[at].replace(word, usual)
        text = " ".join(typed)
        stop = "" if has_stop else self.stop_for(text)
        if not (unknown or stop) and text == line:
            return line
        return Segment(text + stop, tuple(spans), added_stop=stop, unknown=tuple(unknown))

    def stop_for(self, text: str) -> str:
        """Returns the mark that the training sentences would end this text with."""
        first = word_pattern().search(text)
        asks = first and (self._known.flags(FIRST + first[0]) | self._known.flags(text[-1])) & ASKS
        return self._config.stops[1 if asks else 0]

    def knows(self, word: str) -> bool:
        """Says whether the model reads the word as it is typed, apart from its case."""
        if not self._has_words:
            return not self._is_foreign(word)
        return (self._known.usual_spelling(word) or "").lower() == word.lower()

    def is_readable(self, word: str) -> bool:
        return not self._has_words or bool(self._known.usual_spelling(word))

    def with_foreign_words_marked(self, text: str, marks: Marks) -> str:
        """This comes before cleaning, which would remove their joiners and change their Unicode form."""

        def mark(word: re.Match[str]) -> str:
            return marks.add("foreign", word[0]) if self._is_foreign(word[0]) else word[0]

        return text if text.isascii() else word_pattern().sub(mark, text)

    def with_usual_words(self, text: str, marks: Marks) -> tuple[str, bool, tuple[str, ...]]:
        """Also says whether the text was in capitals, and lists the new words that the model must guess."""
        known, has_capitals = self._known, self._config.capitalizes_sources
        found = list(word_pattern().finditer(text))
        typed = [it[0] for it in found]
        is_odd = self._has_words and bool(typed) and is_oddly_cased(typed, known, has_capitals)
        words, kinds, changes = list(typed), dict[int, str](), False
        for index, word in enumerate(typed):
            if not is_odd and index and known.has(word):
                continue
            gap = text[found[index - 1].end() if index else 0 : found[index].start()]
            # After a colon or a quotation mark, only a capital tells that a sentence begins.
            opens = (
                bool(SENTENCE_START.search(gap)) and word.istitle() if index else not SPAN_MARK.search(gap)
            )
            previous = typed[index - 1] if index and gap == " " else ""
            usual = respelled(word, previous, opens, is_odd, known)
            if usual is None:
                usual, kinds[index] = self._new_word(word, previous, is_odd)
            words[index] = usual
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
        return text, is_odd and changes and is_in_capitals(typed), unknown

    def _new_word(self, word: str, previous: str, is_odd: bool) -> tuple[str, str]:
        """Returns the spelling for the model, and: foreign, names, unknown, or readable."""
        if self._is_foreign(word):
            return word, "foreign"
        if not self._has_words:
            return word, "readable"
        if readable := self._known.readable_spelling(word, previous):
            has_capital = self._config.capitalizes_nouns if is_odd else word[0].isupper()
            if not is_odd and not word.isupper() and readable == word.lower():
                return word, "readable"
            return capitalize(readable, self._known.rules) if has_capital else readable, "readable"
        if "names" in self._config.copied and (is_odd or word.lower() != word or _UNIT.fullmatch(word)):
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
            follows_a_name = kinds.get(index - 1) == "names" and self._is_rare_and_capitalized(words[index])
            return follows_a_name or bool(self._known.flags(words[index]) & NAME)

        for index in sorted({it + step for it in kinds for step in (-1, 0)} & {*range(len(found) - 1)}):
            pair = index, index + 1
            is_sure = not is_odd or any(kinds.get(it, "names") == "names" for it in pair)
            touch = text[found[index].end() : found[index + 1].start()] == " "
            if is_sure and touch and all(map(may_be_name, pair)):
                kinds |= dict.fromkeys(pair, "names")

    def _is_rare_and_capitalized(self, word: str) -> bool:
        """The model reads a rare word in several pieces. After a name, such a word is probably a surname."""
        return word.istitle() and len(self._encode([word])[0]) - self._added_tokens >= _PIECES_OF_A_RARE_WORD

    def _is_foreign(self, word: str) -> bool:
        return not self._letters.issuperset(word) and any(
            it.isalpha()
            and script_of(it) not in self._config.scripts
            # A modifier letter, such as a length mark, has a name of its own within its script.
            and (unicodedata.category(it) != "Lm" or it not in self._characters)
            for it in word
        )


def _is_one_word(text: str) -> bool:
    return bool(word_pattern().fullmatch(text)) and unicodedata.is_normalized("NFC", text) and text != "xD"


def _may_be_name(value: int | None) -> bool:
    return value is None or bool(value & NAME)
