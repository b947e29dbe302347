"""Another toolkit's tokens: its vocabulary, and its way from text to them and back."""

import html
import re
import unicodedata
from collections.abc import Sequence

import msgspec

from s2s_export.errors import OptionError, needs_extra
from s2s_export.text.tokenizers.base import TokenizerConfig
from s2s_export.text.tokenizers.units import UNITS, Scheme
from s2s_export.text.tokenizers.words import Vocabulary, WordTokenizer

_PLAIN_QUOTES = str.maketrans("’“”", '\'""', "\u200b")
_ESCAPE = re.compile(r"&[\n#\w]+;")
_SPARE_SPACES = re.compile(" +(?=[ ?!,.:])")


class ImportedVocabulary(Vocabulary):
    scheme: Scheme


class ImportedTokenizer(WordTokenizer):
    def __init__(self, config: TokenizerConfig, content: bytes) -> None:
        super().__init__(config, content)
        self.scheme = scheme = msgspec.json.decode(content, type=ImportedVocabulary).scheme
        self._units = UNITS[scheme.units](scheme, self._id_of)
        self._moses = _Moses(scheme.moses, scheme.tidies) if scheme.moses else None

    @classmethod
    def learn(cls, config: TokenizerConfig, lines: list[str], reserved: str) -> bytes:
        raise OptionError('kind = "imported" cannot be learned: it comes from s2s import')

    def spelled(self, tokens: Sequence[str]) -> Sequence[str]:
        spelled = [self._units.spelled(token) for token in tokens]
        if not (self._moses and tokens):
            return spelled
        # Moses escapes marks, and subwords can cut an escape in parts: it counts at its first.
        return _ESCAPE.sub(
            lambda found: html.unescape(found[0].replace("\n", "")) + "\n" * found[0].count("\n"),
            "\n".join(spelled),
        ).split("\n")

    def _ids(self, lines: list[str], threads: int) -> list[list[int]]:
        return self._units.ids([self.config.fold_case(self._prepared(line)) for line in lines], threads)

    def _typed_words(self, line: str) -> list[str]:
        """Only whole words are ever copied, so pieces stand for themselves."""
        line = self._prepared(line)
        return self._units.split(line if self.scheme.units == "words" else self.config.fold_case(line))

    def _is_noise(self, character: str) -> bool:
        """SentencePiece usually reads a non-joiner as a space, so its vocabulary never shows one."""
        if not super()._is_noise(character):
            return False
        return unicodedata.category(character) != "Cf" or not self._units.separates_words(character)

    def _prepared(self, line: str) -> str:
        if self.scheme.tidies:
            line = _SPARE_SPACES.sub("", unicodedata.normalize("NFKC", line).translate(_PLAIN_QUOTES)).strip()
        return self._moses.split(line) if self._moses else line

    def _join(self, tokens: list[str]) -> str:
        text = self._units.join(tokens) if tokens else ""
        text = self._moses.join(text) if self._moses else text
        text = _SPARE_SPACES.sub("", text) if self.scheme.tidies else text
        one_line = " ".join(text.splitlines())  # a foreign token can be a line break
        return one_line.replace("\t", " ").strip(" ")


class _Moses:
    def __init__(self, language: str, normalises: bool) -> None:
        with needs_extra("imported"):
            import sacremoses
        self._normaliser = sacremoses.MosesPunctNormalizer() if normalises else None
        self._tokenizer = sacremoses.MosesTokenizer(language)
        self._detokenizer = sacremoses.MosesDetokenizer(language)

    def split(self, line: str) -> str:
        line = self._normaliser.normalize(line) if self._normaliser else line
        return str(self._tokenizer.tokenize(line, return_str=True))

    def join(self, text: str) -> str:
        return str(self._detokenizer.detokenize(text.split()))
