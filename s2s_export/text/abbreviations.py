"""Whether the full stop after a word or a number ends its sentence, where sentencex would get that wrong."""

import re
from functools import lru_cache

from sentencex import segment

_MISSED = frozenset(
    "abb abs abt abzgl allg anm approx aufl betr ebd ehem eigtl einschl engl entspr excl exkl franz geb gest "  # noqa: SIM905
    "incl inkl insb insg max mind österr tägl tel urspr verh".split()
)
"""Abbreviations that sentencex lacks, and that are not also words."""
_WITHOUT_A_VOWEL = re.compile("(?i:[b-df-hj-np-tv-xz])[b-df-hj-np-tv-xz]+")  # such as bzw or zzgl
_PLAIN_WORDS = frozenset(["mich", "mag", "Bart", "Art", "me", "OK", "ill", "no", "art", "May", "may", "miss"])
"""sentencex takes these for abbreviations, such as that of Michigan. Before a capital they rarely are."""
_LIST_ENDS = frozenset(["usw", "etc"])
_SENTENCE_STARTS = frozenset(
    "Der Die Das Den Dem Ein Eine Einer Einen Einem Ich Du Er Sie Es Wir Ihr Man Mein Meine Sein Seine Dies "  # noqa: SIM905
    "Diese Dieser Dieses Wer Was Wo Wie Wann Warum Da Dann Dort Hier Heute Aber Und Doch Im In Am An Auf Mit "
    "Ist Sind Hat Hast Zwei Drei The He She It We They You This That There What".split()
)
"""Words that have a capital only at the start of a sentence."""
_BEFORE_A_GERMAN_ORDINAL = re.compile(
    r"d(?:er|ie|as|e[mns])|[dkms]?ein\w*|ihr\w*|unser\w*|jede\w*|[ai]m|zu[mr]|vom|beim", re.IGNORECASE
)
_COMMON_LANGUAGES = ("de", "es", "fr", "nl", "pt")


def ends_sentence(before: str, word: str, after: str, language: str) -> bool | None:
    """For the words in `before word. after`. None leaves it to sentencex. `language` may be empty."""
    german = language in ("de", "")
    if word.isdecimal():
        ordinal = german and len(word) <= 3 and _BEFORE_A_GERMAN_ORDINAL.fullmatch(before)
        return after in _SENTENCE_STARTS if ordinal else None
    if word in _PLAIN_WORDS and after[0].isupper() and language in ("de", "en", ""):
        return True
    if word in _LIST_ENDS:
        return after in _SENTENCE_STARTS
    if is_listed(word, language):
        return None
    # With no language, German's list counts too, and before a small letter other languages' too.
    others = () if language else _COMMON_LANGUAGES[: 1 if after[0].isupper() else None]
    if any(is_listed(word, other) for other in others):
        return False
    # Czech and its neighbours have words without a vowel, and after a number one is a unit.
    vowelless = (german or language == "en") and _WITHOUT_A_VOWEL.fullmatch(word) and not before.isdecimal()
    if vowelless or (word.lower() in _MISSED and word != "Max"):
        return after in _SENTENCE_STARTS
    return None


@lru_cache(maxsize=4096)
def is_listed(word: str, language: str) -> bool:
    """Whether sentencex takes the word for an abbreviation."""
    return len(segment(language, f"Aaa bbb {word}. Ccc ddd eee.")) == 1
