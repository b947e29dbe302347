"""What all tokenizers share: settings, special ids, cleaning and token order."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from s2s_export.text.languages import CaseRules, choose_case_rules, lowercase

UNKNOWN, PAD, START, END = range(4)
SPECIAL_TOKENS = ["<unk>", "<pad>", "<s>", "</s>"]

_BREAKING_SPACES = re.compile("[ \t\n\v\f\r\x1c-\x1f\x85\u2028\u2029]+")
_INVISIBLE_CATEGORIES = ("Cc", "Cf", "Cs")


class TokenizerConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """One side's tokens. docs/recipes.md explains each key."""

    kind: Literal["sentencepiece", "spacy", "whitespace", "characters", "imported"] = "sentencepiece"
    language: str = ""
    size: Annotated[int, Meta(ge=0)] = 0
    min_count: Annotated[int, Meta(ge=1)] = 1
    unicode_form: Literal["none", "NFC", "NFD", "NFKC", "NFKD"] = "none"
    lowercase: bool = False
    case_rules: CaseRules = ""
    reverse: bool = False
    start_token: bool = False
    end_token: bool = False
    print_spaces: bool = True

    def __post_init__(self) -> None:
        if self.kind == "spacy" and not self.language:
            raise ValueError('kind = "spacy" needs a language, such as "de"')
        if self.kind == "sentencepiece" and self.min_count > 1:
            raise ValueError('min_count does not apply to kind = "sentencepiece": set it to 1 and lower size')

    def clean(self, text: str) -> str:
        """With a Unicode form, no-break and wide spaces become plain ones. Without, they stay as written."""
        if self.unicode_form == "none":
            plain = text.isprintable() and "  " not in text  # far quicker to tell than to substitute
            return (text if plain else _BREAKING_SPACES.sub(" ", text)).strip()
        text = " ".join(unicodedata.normalize(self.unicode_form, text).split())
        # Characters are lowercased one by one, so a decomposed İ would lose its dot's meaning.
        return text.replace("I\u0307", "İ") if self.lowercase and self.case_rules else text

    @property
    def space(self) -> str:
        return " " if self.print_spaces else ""

    def fold_case(self, text: str) -> str:
        return lowercase(text, self.case_rules) if self.lowercase else text

    @property
    def matching_rules(self) -> CaseRules:
        """Returns the rules for finding a user's terms in any case, however the model was trained."""
        return self.case_rules or choose_case_rules(self.language)


class Tokenizer(ABC):
    """A kind of tokenizer is one file's bytes, and a way to learn them from text."""

    suffix: ClassVar[str]
    tokens: list[str]

    def __init__(self, config: TokenizerConfig, content: bytes) -> None:
        self.config = config
        self.content = content
        self._keeps_usual_text = config.unicode_form in ("none", "NFC")

    @classmethod
    @abstractmethod
    def learn(cls, config: TokenizerConfig, lines: list[str], reserved: str) -> bytes:
        """Each `reserved` character becomes a token of its own."""

    @abstractmethod
    def _ids(self, lines: list[str], threads: int) -> list[list[int]]: ...

    @abstractmethod
    def _typed_words(self, line: str) -> list[str]: ...

    @abstractmethod
    def _join(self, tokens: list[str]) -> str: ...

    def __len__(self) -> int:
        return len(self.tokens)

    def save(self, folder: Path, side: str) -> None:
        (folder / f"{side}.{self.suffix}").write_bytes(self.content)

    def encode(self, lines: Sequence[str], threads: int = 1) -> list[list[int]]:
        """Returns ids in the order that the model reads. A blank line has none."""
        encoded = self._ids([self.clean(line) for line in lines], threads)
        start, end = [START] if self.config.start_token else [], [END] if self.config.end_token else []
        if not (start or end or self.config.reverse):
            return encoded
        return [start + self.in_reading_order(ids) + end if ids else ids for ids in encoded]

    def typed_words(self, line: str) -> tuple[list[int], list[str]]:
        """Returns each token's place in `encode`'s ids, and its whole word as typed, in reading order."""
        words = self._typed_words(self.clean(line))
        first = int(self.config.start_token)
        return self.in_reading_order([*range(first, first + len(words))]), words

    def typed_tokens(self, line: str) -> list[str]:
        return self._typed_words(self.clean(line))

    def spelled(self, tokens: Sequence[str]) -> Sequence[str]:
        """Returns each token as it appears in the text, without subword marks."""
        return tokens

    def as_word(self, placeholder: str) -> str:
        """Returns the placeholder with any spaces that it needs to be a token of its own."""
        return f" {placeholder} " if self.config.kind in ("whitespace", "spacy") else placeholder

    def in_reading_order[T](self, items: list[T]) -> list[T]:
        return items[::-1] if self.config.reverse else items

    def join(self, tokens: list[str]) -> str:
        """Joins tokens, which are in reading order, into ordinary text."""
        text = self._join(tokens)
        return text if self.config.unicode_form == "none" else unicodedata.normalize("NFC", text)

    def clean(self, line: str) -> str:
        if not (printable := line.isprintable()):
            line = "".join(character for character in line if not self._is_noise(character))
        is_usual = unicodedata.is_normalized("NFC", line) if printable else line.isascii()
        if printable and is_usual and self._keeps_usual_text and "  " not in line:
            return line.strip()  # as for most lines, and quicker than normalizing them again
        if self.config.unicode_form == "none" and not is_usual:
            # As written, unless that costs characters which its usual spelling would not.
            usual = " ".join(unicodedata.normalize("NFC", line).split())
            if usual != line:
                line = min(line, usual, key=self._unknown_characters)
        return self.config.clean(line)

    def _unknown_characters(self, line: str) -> int:
        return len(set(self.config.fold_case(line)) - self.characters - {" "})

    def _is_noise(self, character: str) -> bool:
        """Invisible characters count only where training has seen them: Persian needs its non-joiner."""
        invisible = unicodedata.category(character) in _INVISIBLE_CATEGORIES and not character.isspace()
        return invisible and character not in self.characters

    @cached_property
    def characters(self) -> frozenset[str]:
        return frozenset("".join(self.tokens))
