"""Language codes, and what depends on a language or its script: letter case, and spaces between words."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import Literal

HAN, KANA, HANGUL = "\u3400-\u9fff", "\u3040-\u30ff", "\uac00-\ud7af"
OTHER_UNSPACED = "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer
UNSPACED = HAN + KANA + OTHER_UNSPACED
"""Scripts without spaces between words, for a regular expression's character class."""
NUMBER_SIGNS = "²³¹¼-¾⁰⁴-⁹₀-₉⅐-⅞"
"""These count as \\w, but are neither letters nor \\d."""

CaseRules = Literal["", "general", "turkic"]
"""The empty value is str.lower, as other toolkits use it, which makes İ two characters."""

_MIN_DOTLESS_SHARE = 0.1  # of the i's. Turkish has about a third, and other languages only a few names.


@cache
def language_code(tag: str) -> str | None:
    """Returns `de` for `DE`, `de-DE` or `deu`, and None if the tag names no language."""
    if re.fullmatch("([a-z]{2})?", tag):  # as most are, and the import below is slow
        return tag
    import langcodes

    return langcodes.get(tag).prefer_macrolanguage().language if langcodes.tag_is_valid(tag) else None


def choose_case_rules(language: str, lines: Iterable[str] = ()) -> CaseRules:
    """Chooses by the language or, if that is not set, by a sample of its text."""
    if code := language_code(language):
        return "turkic" if code in ("tr", "az") else "general"
    text = "".join(lines)
    dotless, dotted = text.count("ı"), text.count("i")
    return "turkic" if dotless > _MIN_DOTLESS_SHARE * (dotless + dotted) else "general"


def lowercase(text: str, rules: CaseRules) -> str:
    """In Turkic languages, I is the capital of ı and İ that of i."""
    if rules:
        text = text.replace("I\u0307", "i").replace("İ", "i")
    return (text.replace("I", "ı") if rules == "turkic" else text).lower()


def capitalize(text: str, rules: CaseRules) -> str:
    return ("İ" if rules == "turkic" and text[0] == "i" else text[0].upper()) + text[1:]


def uppercase(text: str, rules: CaseRules) -> str:
    return (text.replace("i", "İ") if rules == "turkic" else text).upper()


@cache
def combining_signs() -> str:
    """Returns accents, vowel signs and joiners for a regular expression's character class. \\w lacks them."""
    signs = [code for code in range(0x300, 0x2E00) if unicodedata.category(chr(code))[0] == "M"]
    runs = ([code for _, code in run] for _, run in groupby(enumerate(signs), lambda it: it[1] - it[0]))
    return "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs) + "\u200c\u200d"
