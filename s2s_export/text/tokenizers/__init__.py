"""Text to token ids and back."""

from collections.abc import Callable, Sequence

import msgspec

from s2s_export.errors import BundleError
from s2s_export.text.tokenizers.base import END, PAD, START, UNKNOWN, Tokenizer, TokenizerConfig
from s2s_export.text.tokenizers.imported import ImportedTokenizer
from s2s_export.text.tokenizers.pieces import PieceTokenizer
from s2s_export.text.tokenizers.spacy_words import SpacyTokenizer
from s2s_export.text.tokenizers.words import CharacterTokenizer, WordTokenizer

__all__ = [
    "END",
    "PAD",
    "START",
    "UNKNOWN",
    "Tokenizer",
    "TokenizerConfig",
    "load_tokenizer",
    "train_tokenizer",
]

_KINDS: dict[str, type[Tokenizer]] = {
    "sentencepiece": PieceTokenizer,
    "spacy": SpacyTokenizer,
    "whitespace": WordTokenizer,
    "characters": CharacterTokenizer,
    "imported": ImportedTokenizer,
}


def train_tokenizer(config: TokenizerConfig, lines: Sequence[str]) -> Tokenizer:
    kind = _KINDS[config.kind]
    return kind(config, kind.learn(config, [config.clean(line) for line in lines]))


def load_tokenizer(config: TokenizerConfig, side: str, read: Callable[[str], bytes]) -> Tokenizer:
    """`read` gives a file's bytes by its name."""
    kind = _KINDS[config.kind]
    name = f"{side}.{kind.suffix}"
    try:
        return kind(config, read(name))
    except (RuntimeError, msgspec.DecodeError) as error:
        raise BundleError(f"{name} is not a {config.kind} tokenizer: {error}") from error
