"""Finds outputs in which the model repeats itself, which are then searched again with repeats forbidden."""

import re
from collections.abc import Sequence
from itertools import pairwise

from s2s_export.runtime.translation import Translation

_RUN = re.compile(r"(\w.{0,40}?)(?:\W{0,2}\1){2,}", re.IGNORECASE)
_SHORT_SOURCE = 8


def is_loop(source: str, output: Translation) -> bool:
    """A loop runs to the length cap, or says something three times in a row where the source does not."""
    if 4 * len(set(output.tokens)) > 3 * len(output.tokens):  # as in most lines, and quick to tell
        return False
    return output.truncated or _longest_run(output.text) > _longest_run(source)


def repeats_a_pair(tokens: Sequence[str]) -> bool:
    """Until this is true, a greedy search writes the same with repeats forbidden as without."""
    return len(set(pairwise(tokens))) < len(tokens) - 1


def ngram_size(source: Sequence[int]) -> int:
    """A long sentence may well repeat a pair of tokens, such as "in a"."""
    return 2 if len(source) <= _SHORT_SOURCE else 3


def _longest_run(text: str) -> int:
    return max((run[0].lower().count(run[1].lower()) for run in _RUN.finditer(text)), default=0)
