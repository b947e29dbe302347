"""Restores the usual letter case (truecasing) of a sentence in capitals, in lowercase or in title case."""

import re
from collections.abc import Sequence
from typing import Literal

from s2s_export.text.languages import capitalize
from s2s_export.text.word_list import FIRST, WordList, word_pattern

FirstLetter = Literal["upper", "lower", "any"]
"""This is how the sentences of a corpus begin."""


def is_oddly_cased(words: Sequence[str], known: WordList, first_letter: FirstLetter) -> bool:
    """Says whether the case of these words tells nothing, as the whole sentence is in one style."""
    text = " ".join(words)
    if text.isupper():
        return len(words) > 1 or not known.has(text)
    if text[1:].islower():  # a phone capitalizes the first letter by itself
        lost_capital = any(known.has(it.capitalize()) and not known.has(it) for it in words[1:])
        return first_letter == "upper" and (text.islower() or lost_capital)
    needless = sum(it[0].isupper() and not known.has(it) and known.has(it.lower()) for it in words[1:])
    return needless > sum(it[0].islower() for it in words)


def respelled(word: str, previous: str, opens: bool, is_odd: bool, known: WordList) -> str | None:
    """Returns the spelling that the model knows best, or None for a new word."""
    if not is_odd and (known.has(word) or (opens and known.has(FIRST + word))):
        return word
    return known.usual_spelling(word, previous)


def as_first_word(word: str, typed: str, first_letter: FirstLetter, known: WordList) -> str:
    wants_capital = first_letter == "upper" or (first_letter == "any" and typed[0].isupper())
    return capitalize(word, known.rules) if wants_capital and word.islower() else word


def truecased(sentence: str, known: WordList) -> str:
    """Guesses the case of every known word, and begins the sentence with a capital."""
    previous = ""

    def guess(word: re.Match[str]) -> str:
        nonlocal previous
        usual = known.usual_spelling(word[0], previous) or (word[0].lower() if word[0].isupper() else word[0])
        cased, previous = usual if previous else as_first_word(usual, usual, "upper", known), word[0]
        return cased

    return word_pattern().sub(guess, sentence)
