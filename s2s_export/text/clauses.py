"""Cuts a sentence that is too long for the model at its likeliest clause boundaries."""

import math
from typing import NamedTuple

import numpy as np

from s2s_export.text.patterns import lazy_pattern
from s2s_export.text.word_list import WordList, word_pattern

CONJUNCTIONS = frozenset(
    "und aber oder denn sondern während weil and but or while because et mais ou y pero porque e ma maar "  # noqa: SIM905
    "och og ale oraz и но ve ama mutta és dan".split()
)
_MARK_BONUS = dict.fromkeys(",，、،", 2.5) | dict.fromkeys(";:–—；：.!?", 4.5)
_CONJUNCTION_BONUS = 2.0
_CLEAR_SCORE = -0.5
"""Once a sentence is being cut, it is cut at every boundary that scores this much."""
_NEW_WORD_SHARES = 0.05, 0.25
_MIN_SHARE = 0.004
_GAP = lazy_pattern(r"[^\s,，、،;；:：]*(?:\s+[-–—](?=\s))?[\s,，、،;；:：]+")


class Boundary(NamedTuple):
    position: int
    score: float


def boundaries(text: str, known: WordList) -> list[Boundary]:
    """Scores each gap between words by its marks, and by how often those words close and open sentences."""
    words = list(word_pattern().finditer(text))
    shares = [known.position_shares(word[0]) or _NEW_WORD_SHARES for word in words]
    found = []
    for index in range(1, len(words)):
        start, end = words[index - 1].end(), words[index].start()
        gap = _GAP.match(text, start, end)
        opens, closes = shares[index][0], shares[index - 1][1]
        bonus = max(_MARK_BONUS.get(it, 0) for it in gap[0]) if gap else -1.0
        if words[index][0].lower() in CONJUNCTIONS and index + 1 < len(words):
            opens, bonus = shares[index + 1][0], bonus + _CONJUNCTION_BONUS
        score = bonus + math.log(opens + _MIN_SHARE) + math.log(closes + _MIN_SHARE)
        found.append(Boundary(gap.end() if gap else end, score))
    return found


def cut_into_clauses(text: str, known: WordList, longest: int) -> list[str]:
    """Returns parts that add up to the text, each of at most `longest` characters if it has words enough."""
    if len(text) <= longest or not (found := boundaries(text, known)):
        return [text]
    positions, scores = map(np.array, zip(*found, strict=True))
    parts, waiting = [], [(0, len(text))]
    while waiting:
        start, end = waiting.pop()
        shorter = np.minimum(positions - start, end - positions)
        # A short part gives the model little to go by.
        merit = np.where(shorter > 0, scores + np.log(np.clip(shorter / (longest / 6), 1e-3, 1)) * 2, -np.inf)
        best = int((merit + shorter / len(text) / 10).argmax())
        if merit[best] >= _CLEAR_SCORE or (end - start > longest and shorter[best] > 0):
            waiting += [(int(positions[best]), end), (start, int(positions[best]))]
        else:
            parts.append(text[start:end])
    return parts
