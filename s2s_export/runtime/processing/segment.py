"""A segment is what the model translates in one search, with all that must be put back afterwards."""

from typing import NamedTuple

from msgspec import Struct

from s2s_export.text.languages import UNSPACED
from s2s_export.text.patterns import lazy_pattern
from s2s_export.text.spans import PLACEHOLDERS

# While a line is being prepared, each span and each tag is one private-use character, called its mark.
_FIRST_SPAN, _FIRST_TAG = 0xF0000, 0x100000
SPAN_MARKS, TAG_MARKS = "\U000f0000-\U000fffff", "\U00100000-\U0010ffff"
"""These are ranges for a regular expression's character class."""
SPAN_MARK, TAG_MARK = lazy_pattern(f"[{SPAN_MARKS}]"), lazy_pattern(f"[{TAG_MARKS}]")
ANY_MARK = lazy_pattern(f"[{SPAN_MARKS}{TAG_MARKS}]")
SOLID = lazy_pattern(rf"[^\W{UNSPACED}]|[{PLACEHOLDERS}]")
"""Two of these characters in a row would be read as one word or number."""


class Span(NamedTuple):
    kind: str
    typed: str
    output: str
    """This differs from `typed` only for a glossary's term."""


class Marks(dict[str, Span]):
    """The spans and tags of one line, by their marks."""

    def __init__(self) -> None:
        self._next = {False: _FIRST_SPAN, True: _FIRST_TAG}

    def add(self, kind: str, text: str) -> str:
        """Returns the mark of a new span, whose text may hold earlier marks."""
        return self.mark(Span(kind, self.typed(text), self.output(text)))

    def mark(self, span: Span) -> str:
        is_tag = span.kind == "tags"
        self[mark := chr(self._next[is_tag])] = span
        self._next[is_tag] += 1
        return mark

    def typed(self, text: str) -> str:
        return ANY_MARK.sub(lambda it: self[it[0]].typed if it[0] in self else it[0], text) if self else text

    def output(self, text: str) -> str:
        return ANY_MARK.sub(lambda it: self[it[0]].output if it[0] in self else it[0], text) if self else text


class Tag(NamedTuple):
    text: str
    position: int
    """This is its place in the segment's text."""
    space_before: bool
    space_after: bool


class Segment(Struct):
    text: str
    """The model reads this. It is empty if there is nothing to translate."""
    spans: tuple[Span, ...] = ()
    """The first placeholder stands for the first span, and so on."""
    tags: tuple[Tag, ...] = ()
    lead: Span | None = None
    trail: Span | None = None
    """The lead and the trail are copied around the translation, and the model does not see them."""
    added_stop: str = ""
    continues: bool = False
    """This is a later clause of a sentence that was cut."""
    in_capitals: bool = False
    is_lowercase: bool = False
    """The sentence was typed with a small first letter."""
    touches_next: bool = False
    """No space separates this segment from the next."""
    unknown: tuple[str, ...] = ()

    @property
    def has_edits(self) -> bool:
        """Says whether the output needs more than its placeholders filled in."""
        return bool(
            self.tags or self.lead or self.trail or self.added_stop or self.continues or self.in_capitals
        )
