"""Whether the full stop after a word or a number ends its sentence, where sentencex would get that wrong."""

import re
from functools import lru_cache

from sentencex import segment

_GERMAN = frozenset(
    "Abb Abs Abt Anm Aufl Bd Bhf Hrsg Jh abzgl allg betr bspw ebd ehem eigtl einschl engl entspr exkl franz "  # noqa: SIM905
    "geb ggfs inkl insb insg mtl österr tägl urspr verh zzgl".split()
)
_ENGLISH = frozenset(["approx", "excl", "incl"])
_MISSED = {"de": _GERMAN | {"Tel", "gest", "max", "mind"}, "en": _ENGLISH, "": _GERMAN | _ENGLISH}
"""sentencex lacks these abbreviations. Add no ordinary word, because joined sentences lose text."""
_WITHOUT_A_VOWEL = re.compile("[b-df-hj-np-tv-xz]{3,}")
_ROMAN_NUMERAL = re.compile("[IVX]{2,}")
_PLAIN_WORDS = frozenset(["mich", "mag", "Bart", "Art", "me", "OK", "ill", "no", "art", "May", "may", "miss"])
"""sentencex takes these for abbreviations, such as that of Michigan. Before a capital they rarely are."""
_LIST_ENDS = frozenset(["usw", "etc"])
_SENTENCE_STARTS = frozenset(
    "Der Die Das Den Dem Ein Eine Einer Einen Einem Ich Du Er Sie Es Wir Ihr Man Mein Meine Sein Seine Dies "  # noqa: SIM905
    "Diese Dieser Dieses Wer Was Wo Wie Wann Warum Da Dann Dort Hier Heute Aber Und Doch Im In Am An Auf Mit "
    "Ist Sind Hat Hast Zwei Drei The A I Then He She It We They You This That There What".split()
)
"""Words that have a capital only at the start of a sentence."""
_BEFORE_A_GERMAN_ORDINAL = re.compile(
    r"d(?:er|ie|as|e[mns])|[dkms]?ein\w*|ihr\w*|unser\w*|jede\w*|[ai]m|zu[mr]|vom|beim", re.IGNORECASE
)
_COMMON_LANGUAGES = ("de", "es", "fr", "nl", "pt")


def ends_sentence(before: str, word: str, after: str, language: str) -> bool | None:
    """Judges the stop in `before word. after`, or returns None to leave it to sentencex."""
    german = language in ("de", "")
    if word.isdecimal():
        ordinal = german and len(word) <= 3 and _BEFORE_A_GERMAN_ORDINAL.fullmatch(before)
        return after in _SENTENCE_STARTS if ordinal else None
    before_a_capital = after[0].isupper() and not _ROMAN_NUMERAL.fullmatch(after)
    if word in _PLAIN_WORDS and before_a_capital and language in _MISSED:
        return True
    if word in _LIST_ENDS:
        return after in _SENTENCE_STARTS
    if is_listed(word, language):
        return None
    # With no language, German's list counts too, and before a small letter other languages' too.
    others = () if language else _COMMON_LANGUAGES[: 1 if before_a_capital else None]
    if any(is_listed(word, other) for other in others):
        return False
    if not _MISSED.get(language, frozenset()).isdisjoint([word, word if before else word.lower()]):
        return after in _SENTENCE_STARTS
    if not language and word in _MISSED["de"] and after[0].isdecimal():  # as in "max. 50"
        return False
    if language in _MISSED and not before_a_capital and _WITHOUT_A_VOWEL.fullmatch(word):
        return False
    return None


@lru_cache(maxsize=4096)
def is_listed(word: str, language: str) -> bool:
    """Says whether sentencex takes the word for an abbreviation."""
    return len(segment(language, f"Aaa bbb {word}. Ccc ddd eee.")) == 1
