"""Finds outputs in which the model repeats itself, which are then searched again with repeats forbidden."""

from collections.abc import Sequence
from itertools import pairwise
from operator import eq

from s2s_export.runtime.translation import Translation
from s2s_export.text.languages import UNSPACED
from s2s_export.text.patterns import lazy_pattern

_UNIT = lazy_pattern(rf"[{UNSPACED}]|\w+")
_SHORT_SOURCE = _LONGEST_PHRASE = 8


def is_loop(source: str, output: Translation) -> bool:
    """A loop runs to the length cap, or says something three times in a row where the source does not."""
    tokens = output.tokens
    if 4 * len(set(tokens)) > 3 * len(tokens):  # as in most lines, and quick to tell
        return False
    # Saying something three times repeats three pairs of tokens, unless it is a single token.
    may_loop = len(tokens) - len(set(pairwise(tokens))) > 3 or any(map(eq, tokens, tokens[1:], strict=False))
    return output.truncated or (may_loop and _longest_run(output.text) > _longest_run(source))


def repeats_a_pair(tokens: Sequence[str]) -> bool:
    """Until this is true, a greedy search writes the same with repeats forbidden as without."""
    return len(set(pairwise(tokens))) < len(tokens) - 1


def ngram_size(source: Sequence[int]) -> int:
    """A long sentence may well repeat a pair of tokens, such as "in a"."""
    return 2 if len(source) <= _SHORT_SOURCE else 3


def _longest_run(text: str) -> int:
    """Counts how often a phrase occurs in a row, if that is at least three times."""
    words, longest = _UNIT.findall(text.lower()), 0
    for size in range(1, min(_LONGEST_PHRASE, len(words) // 3) + 1):
        repeats = bytes(map(eq, words, words[size:], strict=False))
        longest = max(longest, max(map(len, repeats.split(b"\0"))) // size + 1)
    return longest if longest >= 3 else 0
