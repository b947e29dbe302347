"""spaCy's rule-based words, put back together with the spacing seen in training."""

import re
from collections import Counter
from collections.abc import Container
from functools import cached_property
from itertools import pairwise
from typing import Any

import msgspec

from s2s_export.errors import OptionError, needs_extra
from s2s_export.text.tokenizers.base import TokenizerConfig
from s2s_export.text.tokenizers.words import Vocabulary, WordTokenizer, commonest_tokens

_LONG_RUN = re.compile(r"\S{100}")  # is broken up, as spaCy takes quadratic time over punctuation
_MAX_REMEMBERED_WORDS = 50_000  # spaCy keeps every word that it meets, so it is built anew past this
_QUOTE = '"'  # opens and closes in turn, so no habit of spacing describes it
_CLOSING = re.compile(r"[.,;:!?%)\]}…]+|n['’]t|['’]\w+")
_OPENING = "([{$¿¡"


class SpacyVocabulary(Vocabulary):
    no_space_before: frozenset[str]
    no_space_after: frozenset[str]
    rules: bytes
    """These are spaCy's own rules, frozen so that an upgrade cannot change the tokens."""


class SpacyTokenizer(WordTokenizer):
    def __init__(self, config: TokenizerConfig, content: bytes) -> None:
        super().__init__(config, content)
        self._vocabulary = msgspec.json.decode(content, type=SpacyVocabulary)

    @classmethod
    def learn(cls, config: TokenizerConfig, lines: list[str], reserved: str) -> bytes:
        splitter = _blank_splitter(config.language)
        words: Counter[str] = Counter()
        # Each sum is positive for a token that more often touches that neighbour than not.
        touches_previous: Counter[str] = Counter()
        touches_next: Counter[str] = Counter()
        for line in lines:
            tokens = _words(splitter, line)
            words.update(token.text for token in tokens)
            for left, right in pairwise(tokens):
                vote = 1 if left.idx + len(left) == right.idx else -1
                touches_next[config.fold_case(left.text)] += vote
                touches_previous[config.fold_case(right.text)] += vote
        kept = commonest_tokens(config, words.elements(), reserved)
        # Only marks and clitics keep a habit: "shirt" often follows a hyphen, and must not stick to "red".
        marks = [token for token in kept if not token.isalnum() and token != _QUOTE]
        vocabulary = SpacyVocabulary(
            kept,
            frozenset(token for token in marks if touches_previous[token] > 0 and _can_follow(token)),
            frozenset(token for token in marks if touches_next[token] > 0 and not token[-1].isalnum()),
            splitter.to_bytes(exclude=["vocab"]),
        )
        return msgspec.json.encode(vocabulary, order="deterministic")

    @staticmethod
    def listing(config: TokenizerConfig, tokens: list[str]) -> bytes:
        """Does what `learn` does for tokens that come without text. Spacing follows the usual rules."""
        splitter = _blank_splitter(config.language)
        hyphen = ["-"] if len(splitter("well-known")) > 1 else []  # otherwise a lone one is a dash
        closing = [token for token in tokens if _CLOSING.fullmatch(token)]
        vocabulary = SpacyVocabulary(
            tokens,
            frozenset(closing + hyphen),
            frozenset([*_OPENING, *hyphen]),
            splitter.to_bytes(exclude=["vocab"]),
        )
        return msgspec.json.encode(vocabulary, order="deterministic")

    @cached_property
    def _splitter(self) -> Any:
        splitter = _blank_splitter(self.config.language)
        splitter.from_bytes(self._vocabulary.rules, exclude=["vocab"])
        return splitter

    def _typed_words(self, line: str) -> list[str]:
        splitter = self._splitter
        if len(splitter.vocab) > _MAX_REMEMBERED_WORDS:
            vars(self).pop("_splitter", None)
        # An imported vocabulary may have a token for a no-break space.
        return [token.text for token in _words(splitter, line, self._id_of)]

    def _join(self, tokens: list[str]) -> str:
        parts, attach, quoting = [], True, False
        for token in filter(str.strip, tokens):
            closes = token == _QUOTE and quoting
            touching = attach or closes or token in self._vocabulary.no_space_before
            parts.append(token if touching or not self.config.print_spaces else " " + token)
            quoting ^= token == _QUOTE
            attach = (token == _QUOTE and quoting) or token in self._vocabulary.no_space_after
        return "".join(parts)


def _words(splitter: Any, line: str, known_spaces: Container[str] = ()) -> list[Any]:
    tokens = splitter(_LONG_RUN.sub(r"\g<0> ", line))
    return [token for token in tokens if not token.is_space or token.text in known_spaces]


def _can_follow(token: str) -> bool:
    return not token[0].isalnum() or "'" in token or "\u2019" in token


def _blank_splitter(language: str) -> Any:
    with needs_extra("spacy"):
        import spacy
    # spaCy imports the module of this name, and the name can come from a bundle.
    if not (language.isalpha() and len(language) <= 3):
        raise OptionError(f"{language!r} is not a language code")
    try:
        return spacy.blank(language).tokenizer
    except ImportError as error:
        raise OptionError(f"spaCy cannot split {language!r}: {str(error).splitlines()[0]}") from error
