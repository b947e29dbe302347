"""Tokenizers that split a line by a fixed rule and look each part up in a list."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from s2s_export.text.tokenizers.base import SPECIAL_TOKENS, UNKNOWN, Tokenizer, TokenizerConfig


class Vocabulary(msgspec.Struct):
    tokens: list[str]


def commonest_tokens(config: TokenizerConfig, words: Iterable[str], reserved: str) -> list[str]:
    counts, fixed = Counter(map(config.fold_case, words)), [*SPECIAL_TOKENS, *reserved]
    common = [it for it, count in counts.most_common() if count >= config.min_count and it not in [*reserved]]
    return fixed + (common[: max(1, config.size - len(fixed))] if config.size else common)


class WordTokenizer(Tokenizer):
    suffix = "json"

    def __init__(self, config: TokenizerConfig, content: bytes) -> None:
        super().__init__(config, content)
        self.tokens = msgspec.json.decode(content, type=Vocabulary).tokens
        # The special tokens stay out of the lookup, so that "</s>" in a line is ordinary text.
        self._id_of = {token: id_ for id_, token in enumerate(self.tokens) if id_ >= len(SPECIAL_TOKENS)}

    @staticmethod
    def _split(line: str) -> list[str]:
        return line.split()

    @classmethod
    def learn(cls, config: TokenizerConfig, lines: list[str], reserved: str) -> bytes:
        words = (word for line in lines for word in cls._split(line))
        return msgspec.json.encode(Vocabulary(commonest_tokens(config, words, reserved)))

    def _ids(self, lines: list[str], threads: int) -> list[list[int]]:
        fold_case, id_of = self.config.fold_case, self._id_of.get
        return [[id_of(fold_case(word), UNKNOWN) for word in self._typed_words(line)] for line in lines]

    def _typed_words(self, line: str) -> list[str]:
        return self._split(line)

    def _join(self, tokens: list[str]) -> str:
        return self.config.space.join(tokens)


class CharacterTokenizer(WordTokenizer):
    @staticmethod
    def _split(line: str) -> list[str]:
        return list(line)

    def _join(self, tokens: list[str]) -> str:
        return "".join(tokens).replace(" ", self.config.space)
