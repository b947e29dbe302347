"""A paragraph's sentences, by sentencex's rules for its language."""

import re
from collections.abc import Callable
from itertools import accumulate, pairwise

from s2s_export.text.languages import language_code

MAX_SENTENCE_CHARACTERS = 20_000
"""This is far above any sentence within the token limit, and still quick for spaCy to split."""

# Most lines are plain words up to a last mark, and need no closer look. ASCII first is quicker.
_ONE_SENTENCE = re.compile(r"[a-z A-Z\w\s,-]*+[^\w]*")
_WORD = re.compile(r"\w+")
_MARKS = "\"'„“”‚‘’«»‹›"
_STOP = re.compile(
    rf"(?<!\w)(?P<word>\w{{1,60}}+)(?P<gap>[{_MARKS})\]]?+ ?+)(?P<stop>[.!?]{{1,3}}+)"
    rf"(?P<closing>[{_MARKS})\]]{{0,3}}+)\s++"
    rf"(?=(?:(?:[-–—] ?)?[{_MARKS}(\[¿¡]{{0,3}})(?P<next>\w{{1,60}}))"
)
_OPEN_QUOTE_IN_A_SENTENCE = re.compile(rf"[\w,] [{_MARKS}(\[]\w[^{_MARKS})\]]*+$")
_MIN_WORDS, _MIN_LETTERS, _NEARBY = 3, 4, 200


def split_sentences(line: str, language: str, clean: Callable[[str], str]) -> list[str]:
    """Returns at least one sentence. A language that sentencex lacks gets its general rules."""
    if _ONE_SENTENCE.fullmatch(line):
        return [line]
    line = clean(line)
    sentences, has_words = [""], False
    for start, end in pairwise([0, *_boundaries(line, language_code(language) or ""), len(line)]):
        # Marks or an emoji alone stay with their neighbour: a model would make up a sentence for them.
        part_has_words = bool(_WORD.search(line, start, end))
        if has_words and part_has_words:
            sentences.append("")
        sentences[-1] += line[start:end]
        has_words |= part_has_words
    return sentences


def _boundaries(line: str, language: str) -> list[int]:
    """Returns sentencex's boundaries, corrected at each stop between two words."""
    from sentencex import segment

    cuts, start = set(accumulate(map(len, segment(language, line)[:-1]))), 0
    for stop in _STOP.finditer(line):
        suggested = cuts.intersection(range(stop.start("stop"), stop.start("next") + 1))
        cuts -= suggested
        before = line[max(start, stop.start() - _NEARBY) : stop.end("word")]
        if _is_boundary(stop, before, bool(suggested), language):
            cuts.add(start := stop.end())
    return sorted(cuts)


def _is_boundary(stop: re.Match[str], before: str, suggested: bool, language: str) -> bool:
    """sentencex does not split inside quotation marks or brackets, nor always before a small letter.

    A model would drop most of such a part. `before` is the sentence so far.
    """
    from s2s_export.text.abbreviations import ends_sentence, is_listed

    word, words = stop["word"], _WORD.findall(before)
    if stop["stop"] == "." and not stop["gap"]:
        if (verdict := ends_sentence("".join(words[-2:-1]), word, stop["next"], language)) is not None:
            return verdict or (suggested and bool(stop["closing"]))
        if not suggested and (is_listed(word, language) or (word.isdecimal() and not stop["closing"])):
            return False
    if suggested or len(stop["stop"]) == stop["stop"].count(".") > 1:  # an ellipsis need not end anything
        return suggested
    after = re.split("[.!?]", stop.string[stop.end() : stop.end() + _NEARBY])[0]
    both_are_long = min(len(words), len(_WORD.findall(after))) >= _MIN_WORDS
    if not stop["next"][0].isupper():
        return both_are_long and not stop["closing"] and (len(word) >= _MIN_LETTERS or stop["gap"] == " ")
    return both_are_long or bool(stop["closing"]) or not _OPEN_QUOTE_IN_A_SENTENCE.search(before)
