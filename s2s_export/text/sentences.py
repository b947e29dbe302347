"""A paragraph's sentences, by sentencex's rules for its language."""

import re
from collections.abc import Callable

MAX_SENTENCE_CHARACTERS = 20_000
"""Far above any sentence within the limit on tokens, and few enough for spaCy to split in a moment."""

# Most lines are plain words up to a last mark, and need no closer look.
_ONE_SENTENCE = re.compile(r"[\w\s,-]*+[^\w]*")
_WORD = re.compile(r"\w")


def split_sentences(line: str, language: str, clean: Callable[[str], str]) -> list[str]:
    """At least one. A language that sentencex lacks gets its general rules."""
    if _ONE_SENTENCE.fullmatch(line):
        return [line]
    from sentencex import segment

    sentences = [""]
    has_words = False
    for part in segment(language, clean(line)):
        # Marks or an emoji alone stay with their neighbour: a model would make up a sentence for them.
        part_has_words = bool(_WORD.search(part))
        if has_words and part_has_words:
            sentences.append("")
        sentences[-1] += part
        has_words |= part_has_words
    return sentences
