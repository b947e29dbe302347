"""Patterns for spans: parts of a line that a translation should copy, such as numbers, URLs and tags."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, get_args

from s2s_export.text.languages import UNSPACED
from s2s_export.text.patterns import lazy_pattern

SpanKind = Literal["numbers", "names", "addresses", "variables", "tags", "emoji", "letterless"]
SPAN_KINDS: tuple[SpanKind, ...] = get_args(SpanKind)

PLACEHOLDERS = "".join(map(chr, range(0x1F031, 0x1F03B)))
"""The model reads and writes these in place of a sentence's spans. They are domino tiles, which have no case,
which no Unicode form changes, and which no language uses."""
PLACEHOLDER = lazy_pattern(f"[{PLACEHOLDERS}]")

# Every repetition is bounded or starts at a word's edge, so that no line takes quadratic time.
_LETTER = rf"[^\W{UNSPACED}]"
_PATH = r"""(?:[/?#](?:[^\s<>"()\[\]“”«»，。！？、]|\([^\s()]{0,99}\)|\[\w{0,99}\])*(?<![.,;:!?'’]))?"""
_HOST = rf"(?:{_LETTER}|[.:@%~-]{{1,3}}(?={_LETTER})|\[[0-9A-Fa-f:]{{2,45}}\])*"
_ENDINGS = (
    "com|org|net|edu|gov|info|io|dev|app|eu|de|ch|uk|fr|nl|pl|ru|cn|jp|at|it|es|be|se|co|me|tv|ai|ca|au|br|"
    "txt|pdf|csv|json|xml|html?|docx?|xlsx?|pptx?|png|jpe?g|gif|mp[34]|zip|exe|py|js|md"
)
_PICTURE = "\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a-\u23ff"
_MODIFIER = "\u200d\ufe0e\ufe0f\u20e3\U000e0020-\U000e007f"
_PATTERNS: dict[SpanKind, list[str]] = {
    "variables": [
        r"<(?P<verbatim>code|script|style|kbd|samp|var|sup|sub)\b[^<>]{0,999}>.{0,2000}?</(?P=verbatim)>",
        r"`[^`]{1,200}`|<!--.{0,999}?-->|\[\[[^\[\]]{1,99}\]\]|\{%[^{}]{1,99}%\}",
        r"[$%#]?\{{1,3}[^{}]{0,99}\}{1,3}",
        r"%[A-Z_]{2,40}%|(?<!\d)%(?:\d{1,2}\$|\(\w{1,40}\))?[-+#]?\d{0,3}(?:\.\d)?[hlz]{0,2}[sSdifuxXeEgGcrp@]|%\d\b",
        rf"\$\d+(?:[.,]\d+)*|\${_LETTER}+|(?<!\S):[a-z_]{{2,40}}\b:?|\\[nrt]|&#?\w{{2,8}};",
        r"(?<![A-Za-z])[A-Za-z]{0,3}[²³¹⁰⁴-⁹₀-₉]+",
        rf"(?<!{_LETTER})(?={_LETTER}{{0,60}}[A-Za-z0-9]_{_LETTER}|__[A-Za-z]+__){_LETTER}+",
    ],
    "tags": [
        r"""(?:</?(?:[A-Za-z][\w:.-]{0,40}|\d{1,2})|<[!?]\w+)(?:\s(?:[^<>"]|"[^"]*+")*+)?/?>""",
        r"\x1b\[[\d;]{0,20}m",
    ],
    "names": [r"(?<![\w.])[A-Z]\.(?: ?[A-Z]\.){1,3}(?= [A-Z][a-z])"],  # initials
    "addresses": [
        rf"(?<![A-Za-z])(?:[A-Za-z]{{2,12}}://|(?i:www)\.){_HOST}{_PATH}",
        rf"(?<!{_LETTER})(?:mailto:)?{_LETTER}(?:{_LETTER}|[.+%'-]){{0,64}}@{_LETTER}+(?:[.-]{{1,3}}{_LETTER}+)*",
        rf"(?<!{_LETTER})(?:{_LETTER}{{1,63}}+(?:\.|-{{1,2}})){{1,9}}(?<=\.)"
        rf"(?:{_ENDINGS}|[a-z]{{2,6}}(?=/\w))(?!{_LETTER}){_PATH}",
        r"(?<!\S)(?:[A-Za-z]:\\|[~.]{0,2}/(?=[\w.-]{1,99}/))[\w./\\-]*[\w/\\]",
        rf"(?<![\w&])[@#]{_LETTER}+",
    ],
    "emoji": [
        rf"(?:[{_PICTURE}]|[0-9#*]\ufe0f?\u20e3|[^\w\s]\ufe0f)[{_PICTURE}{_MODIFIER}]*",
        r"(?<![\w:])(?:[:;]'?-?(?:[()]+|[DPp*]\b)|<3+|\^_?\^|[xX]D)(?!\w)",
    ],
}

_DIGITS = r"\d+(?:[.,:/'’–-]\d+)*"
NUMBER = lazy_pattern(
    # A code such as B12 is copied whole. In 1980er or 10km, the model reads the letters.
    rf"(?:(?<!\S)[-+−])?{_DIGITS}(?=[^\W\dA-Z]{{2,}}\b)"
    rf"|(?:(?<!\S)[-+−.](?=\d)|(?<![^\W{UNSPACED}])(?:[A-Z]{{1,6}}-|[A-Za-z]{{1,40}}+))?"
    rf"{_DIGITS}(?:-?[A-Za-z]{{1,40}}+{_DIGITS})*(?:[A-Za-z]\b|[A-Z]{{2,}}\b)?"
)


@lru_cache(maxsize=16)
def span_pattern(kinds: tuple[SpanKind, ...]) -> re.Pattern[str]:
    """Each match's `lastgroup` is its kind. Characters that we use ourselves always match, as `reserved`."""
    groups = [f"(?P<{kind}>{'|'.join(patterns)})" for kind, patterns in _PATTERNS.items() if kind in kinds]
    return re.compile("|".join([*groups, f"(?P<reserved>[{PLACEHOLDERS}\U000f0000-\U0010ffff]+)"]))


@lru_cache(maxsize=1 << 14)
def script_of(letter: str) -> str:
    """Returns the first word of the letter's Unicode name, such as LATIN, CYRILLIC or CJK."""
    return unicodedata.name(letter, "?").partition(" ")[0]
