"""Restores the usual letter case (truecasing) of a sentence in capitals, in lowercase or in title case."""

import re
from collections.abc import Sequence

from s2s_export.text.languages import capitalize
from s2s_export.text.word_list import FIRST, WordList, word_pattern

SENTENCE_START = re.compile(r"[.!?:\"„“«»]")
"""After one of these marks, a word may have a capital only because of its position."""


def is_in_capitals(words: Sequence[str]) -> bool:
    """A few units such as km may stay in lowercase."""
    others = [word for word in words if len(word) > 2 or not word.islower()]
    return "".join(others).isupper() and len(others) > 2 * (len(words) - len(others))


def is_oddly_cased(words: Sequence[str], known: WordList, has_capitals: bool) -> bool:
    """Says whether the case of these words tells nothing, as the whole sentence is in one style.

    Lowercase is odd only if the training sentences began with capitals (`has_capitals`).
    """
    text = " ".join(words)
    if is_in_capitals(words):
        return len(words) > 1 or not known.has(text)
    if text[1:].islower():  # a phone capitalizes the first letter by itself
        lost_capital = any(known.has(it.capitalize()) and not known.has(it) for it in words[1:])
        return has_capitals and (text.islower() or lost_capital)
    needless = sum(it[0].isupper() and not known.has(it) and known.has(it.lower()) for it in words[1:])
    return needless > sum(it[0].islower() for it in words)


def respelled(word: str, previous: str, opens: bool, is_odd: bool, known: WordList) -> str | None:
    """Returns the spelling that the model knows best, or None for a new word."""
    if not is_odd and (known.has(FIRST + word) if opens else known.has(word)):
        return word
    usual = known.usual_spelling(word, previous)
    return as_first_word(usual, known) if usual and opens else usual


def as_first_word(text: str, known: WordList) -> str:
    """Capitalizes the first word only if the model knows it so. It would read a rare form as fragments."""
    first = word_pattern().match(text)
    if first and first[0].islower() and known.has(FIRST + capitalize(first[0], known.rules)):
        return capitalize(text, known.rules)
    return text


def truecased(sentence: str, known: WordList) -> str:
    """Guesses the case of every known word."""
    previous = ""

    def guess(word: re.Match[str]) -> str:
        nonlocal previous
        usual, previous = respelled(word[0], previous, not previous, True, known), word[0]
        return usual or (word[0].lower() if word[0].isupper() else word[0])

    return word_pattern().sub(guess, sentence)
