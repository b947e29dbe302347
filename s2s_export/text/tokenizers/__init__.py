"""Text to token ids and back."""

from collections.abc import Callable, Sequence

import msgspec

from s2s_export.errors import BundleError, OptionError
from s2s_export.text.languages import choose_case_rules, language_code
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
    "fitted_config",
    "load_tokenizer",
    "train_tokenizer",
]

_SAMPLED_LINES = 10_000
_KINDS: dict[str, type[Tokenizer]] = {
    "sentencepiece": PieceTokenizer,
    "spacy": SpacyTokenizer,
    "whitespace": WordTokenizer,
    "characters": CharacterTokenizer,
    "imported": ImportedTokenizer,
}


def fitted_config(config: TokenizerConfig, lines: Sequence[str]) -> TokenizerConfig:
    """Returns the config with the language's standard code, and case rules that suit the text."""
    if (language := language_code(config.language)) is None:
        raise OptionError(f"language = {config.language!r} is not a language code, such as de or pt-BR")
    rules = config.case_rules or choose_case_rules(language, lines[:: 1 + len(lines) // _SAMPLED_LINES])
    return msgspec.structs.replace(config, language=language, case_rules=rules)


def train_tokenizer(config: TokenizerConfig, lines: Sequence[str], reserved: str = "") -> Tokenizer:
    config, kind = fitted_config(config, lines), _KINDS[config.kind]
    return kind(config, kind.learn(config, [config.clean(line) for line in lines], reserved))


def load_tokenizer(config: TokenizerConfig, side: str, read: Callable[[str], bytes]) -> Tokenizer:
    """`read` gives a file's bytes by its name."""
    kind = _KINDS[config.kind]
    name = f"{side}.{kind.suffix}"
    try:
        return kind(config, read(name))
    except (RuntimeError, msgspec.DecodeError) as error:
        raise BundleError(f"{name} is not a {config.kind} tokenizer: {error}") from error
