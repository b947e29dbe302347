"""Tags stay out of the model's input, and go back around the words that align to the words they enclosed."""

import html
import re
from collections.abc import Callable, Container, Sequence
from itertools import pairwise

import numpy as np

from s2s_export.runtime.processing.segment import TAG_MARK, TAG_MARKS, Marks, Tag
from s2s_export.text.languages import UNSPACED
from s2s_export.text.patterns import lazy_pattern

BLOCK_TAG = lazy_pattern(
    r"<[!?]|</?(?:html|head|body|p|div|br|hr|li|[uod]l|d[td]|h[1-6]|t[dhr]|table|"
    r"title|option|button|label|blockquote|section)\b(?![:.-])",
    re.IGNORECASE,
)
"""A sentence never continues past one of these."""
_NAME = lazy_pattern(r"</?([\w:.-]+)")
_EMPTY_TAG = lazy_pattern(r"\x1b|<[!?]|<(?:br|hr|img|input|wbr|meta|link)\b(?![:.-])|.*/>$", re.IGNORECASE)
_LETTERS = rf"[^\W\d{UNSPACED}]"
_NUMBER_WITH_TAGS = lazy_pattern(
    rf"[{TAG_MARKS}]?(?<!\d)\d++(?:[.,]\d++)?(?:[{TAG_MARKS}]{{1,2}}[.,]?\d++)+[{TAG_MARKS}]?"
)
_WORD_WITH_TAGS = lazy_pattern(rf"(?<!{_LETTERS}){_LETTERS}++(?:[{TAG_MARKS}]++{_LETTERS}++)+")
_OWN_RUN_WEIGHT = 0.3  # decides between runs of text that are inside the same elements
_EMPTIED_COST, _MAX_DEPTH = 3.0, 20


def with_letters_decoded(line: str) -> str:
    """In HTML, a letter of a word may be written as an entity."""
    return re.sub(
        r"&#?\w{2,8};", lambda it: letter if (letter := html.unescape(it[0])).isalpha() else it[0], line
    )


def is_lone_variable(line: str, start: int, end: int, closed: Container[str]) -> bool:
    """In "Hello <name>, ...", the tag is never closed and stands where a word would."""
    tag = line[start:end]
    if not re.fullmatch(r"<[\w:.-]+>", tag) or tag[1:-1] in closed or BLOCK_TAG.match(tag):
        return False
    return not (line[start - 1 : start].isalnum() or line[end : end + 1].isalnum())


def with_tags_outside_words(text: str, marks: Marks, is_word: Callable[[str], bool]) -> str:
    """Widens an element that covers part of a word to the whole word. The tags keep their order.

    A number with whole elements in it, such as a price with smaller cents, is copied with them.
    """

    def moved(word: re.Match[str]) -> str:
        tags, bare = TAG_MARK.findall(word[0]), TAG_MARK.sub("", word[0])
        if any(BLOCK_TAG.match(marks[it].typed) for it in tags) or not is_word(bare):
            return word[0]
        opening = next((i for i, it in enumerate(tags) if marks[it].typed[1] == "/"), len(tags))
        return "".join([*tags[:opening], bare, *tags[opening:]])

    def copied(number: re.Match[str]) -> str:
        closes = [marks[it].typed[1] == "/" for it in TAG_MARK.findall(number[0])]
        return marks.add("numbers", number[0]) if closes == [False, True] * (len(closes) // 2) else number[0]

    if not TAG_MARK.search(text):
        return text
    return _NUMBER_WITH_TAGS.sub(copied, _WORD_WITH_TAGS.sub(moved, text))


def place_tags(tags: Sequence[Tag], shares: np.ndarray) -> list[tuple[int, Tag]]:
    """Returns the tags in output order, each with the number of output words before it.

    shares [output word, run] is each word's attention to the runs of source text that the tags separate.
    The tags keep their order, except that whole elements may change places. So they stay well nested.
    """
    inside = _enclosing_elements(tags)  # for each run
    same = np.array([[one == other for other in inside] for one in inside])
    gains = shares @ same + _OWN_RUN_WEIGHT * shares
    can_move = not (inside[0] or inside[-1]) and max(map(len, inside)) <= _MAX_DEPTH
    order = _reordered(inside, shares, 0, len(tags)) if can_move else range(len(tags))
    runs = [0, *(index + 1 for index in order)]
    has_text = shares.any(0)
    wanted = [bool(inside[run] and has_text[run] and same[run].sum() == 1) for run in runs]
    gains[:, ~(has_text @ same)] = -1  # an element without text stays without
    cuts = _best_cuts(gains[:, runs], wanted)
    return [(cut, tags[index]) for cut, index in zip(cuts, order, strict=True)]


def _enclosing_elements(tags: Sequence[Tag]) -> list[tuple[int, ...]]:
    """An element is named by the index of its opening tag, or of its closing tag if it opened earlier."""
    inside: list[tuple[int, ...]] = [()]
    for index, tag in enumerate(tags):
        current = inside[-1]
        if tag.text[1] != "/":
            inside.append(current if _EMPTY_TAG.match(tag.text) else (*current, index))
        elif current and _NAME.findall(tags[current[-1]].text)[:1] == _NAME.findall(tag.text)[:1]:
            inside.append(current[:-1])
        else:
            inside = [*((index, *it) for it in inside), current]
    return inside


def _reordered(inside: list[tuple[int, ...]], shares: np.ndarray, first: int, last: int) -> list[int]:
    """Returns the tags between two runs of an element, its children sorted by where their words went."""
    ends = [run for run in range(first, last + 1) if inside[run] == inside[first]]
    groups = [
        [start, *_reordered(inside, shares, start + 1, end - 1), end - 1] if end - start > 1 else [start]
        for start, end in pairwise(ends)
    ]
    weights = [shares[:, start + 1 : end].sum(1) for start, end in pairwise(ends)]
    movable = [index for index, it in enumerate(weights) if it.any()]
    moved = dict(zip(movable, sorted(movable, key=lambda it: weights[it].argmax()), strict=True))
    return [tag for index in range(len(groups)) for tag in groups[moved.get(index, index)]]


def _best_cuts(gains: np.ndarray, wanted: list[bool]) -> list[int]:
    """Divides the words among the runs in order, for the highest sum of gains [word, run]."""
    sums = np.vstack([np.zeros(gains.shape[1]), gains.cumsum(0)])  # [words so far, run]
    places = np.arange(len(sums))
    best, starts = np.where(places == 0, 0, -np.inf), []
    for run, needs_words in enumerate(wanted):
        before = best - sums[:, run]
        highest = np.maximum.accumulate(before)
        start = np.maximum.accumulate(np.where(before == highest, places, 0))
        filled = np.r_[-np.inf, highest[:-1]] + sums[:, run]
        empty = best - (_EMPTIED_COST if needs_words else 0)
        starts.append(np.where(filled > empty, np.r_[0, start[:-1]], places))
        best = np.maximum(filled, empty)
    cuts = [len(gains)]
    for start in reversed(starts[1:]):
        cuts.append(int(start[cuts[-1]]))
    return cuts[:0:-1]
