"""A paragraph's sentences, by sentencex's rules for its language."""

import re
from collections.abc import Callable
from itertools import accumulate, pairwise

MAX_SENTENCE_CHARACTERS = 20_000
"""Far above any sentence within the limit on tokens, and few enough for spaCy to split in a moment."""

# Most lines are plain words up to a last mark, and need no closer look. ASCII first is quicker.
_ONE_SENTENCE = re.compile(r"[a-z A-Z\w\s,-]*+[^\w]*")
_WORD = re.compile(r"\w+")
_GERMAN_ORDINAL = re.compile(
    r"\b(?:d(?:er|ie|as|e[mns])|[dkms]?ein\w*|ihr\w*|unser\w*|jede\w*|[ai]m|zu[mr]|vom|beim) \d{1,3}\.\s*$",
    re.IGNORECASE,
)
_ENCLOSING = re.compile('["„“”«»()\\[\\]]')
_CARELESS_START = re.compile(r"(?<=[^\W\d]{4}[.!?] )\w|(?<=\w [.!?] )\w")
_FEWEST_WORDS, _NEARBY = 3, 200


def split_sentences(line: str, language: str, clean: Callable[[str], str]) -> list[str]:
    """At least one. A language that sentencex lacks gets its general rules."""
    if _ONE_SENTENCE.fullmatch(line):
        return [line]
    from sentencex import segment

    parts = (
        piece
        for part in segment(language, clean(line))
        for piece in _hidden_sentences(part, language, segment)
    )
    sentences, has_words = [""], False
    for part in parts:
        # Marks or an emoji alone stay with their neighbour: a model would make up a sentence for them.
        part_has_words = bool(_WORD.search(part))
        # sentencex knows a German ordinal only in a date.
        ordinal = language in ("de", "") and _GERMAN_ORDINAL.search(sentences[-1][-30:])
        if has_words and part_has_words and not ordinal:
            sentences.append("")
        sentences[-1] += part
        has_words |= part_has_words
    return sentences


def _hidden_sentences(part: str, language: str, segment: Callable[[str, str], list[str]]) -> list[str]:
    """sentencex does not split inside quotation marks, nor always before a small letter or a digit.

    A model would drop most of such a part, so sentencex is asked again about a copy without those.
    """
    plain = _ENCLOSING.sub(" ", _CARELESS_START.sub("A", part))
    if plain == part:
        return [part]
    cuts = [0]
    for start, end in pairwise(accumulate(map(len, segment(language, plain)), initial=0)):
        sides = part[max(cuts[-1], start - _NEARBY) : start], re.split("[.!?]", part[start:end])[0]
        if sides[0].rstrip().endswith((".", "!", "?")) and all(
            len(_WORD.findall(side)) >= _FEWEST_WORDS for side in sides
        ):
            cuts.append(start)
    return [part[start:end] for start, end in pairwise([*cuts, len(part)])]
