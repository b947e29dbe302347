"""The ways in which other toolkits cut a line into tokens, each by the library that they use for it."""

import io
import re
import tempfile
from pathlib import Path
from typing import Any, Literal

import msgspec
import sentencepiece

from s2s_export.errors import MissingExtraError, needs_extra
from s2s_export.text.tokenizers.base import UNKNOWN
from s2s_export.text.tokenizers.pieces import encode_lines

SPACE_MARK, JOINER, CONTINUED = "\u2581", "\uffed", "@@"

_LONG_RUN = re.compile(r"[^ ]{1000}")  # is broken up, as merging takes quadratic time
_MAX_REMEMBERED_WORDS = 50_000  # subword-nmt keeps every word that it meets
_UNSPELLED = re.compile(f"{JOINER}|{CONTINUED}$|^｟mrk_.*｠$|^<0x[89AB].>$")
_BYTE = re.compile("<0x..>")


class Scheme(msgspec.Struct, frozen=True, omit_defaults=True):
    units: Literal["words", "characters", "sentencepiece", "bpe", "onmttok"] = "words"
    model: bytes = b""
    """This is a SentencePiece model, or BPE codes."""
    known_only: bool = False
    """BPE splits any piece that the vocabulary lacks."""
    options: dict[str, Any] = {}
    """OpenNMT's Tokenizer takes these."""
    moses: str = ""
    """If this is set, a Moses tokenizer for that language runs first."""
    tidies: bool = False
    """Text gets NFKC, plain quotation marks, and no space before a stop."""


class Words:
    def __init__(self, scheme: Scheme, known: dict[str, int]) -> None:
        """`known` has the vocabulary's ids."""
        self._known = known

    def split(self, line: str) -> list[str]:
        return [word for word in line.split(" ") if word]

    def ids(self, lines: list[str], threads: int) -> list[list[int]]:
        return [self._ids_of(self.split(line)) for line in lines]

    def _ids_of(self, tokens: list[str]) -> list[int]:
        return [self._known.get(token, UNKNOWN) for token in tokens]

    def join(self, tokens: list[str]) -> str:
        return " ".join(tokens)

    def spelled(self, token: str) -> str:
        return token

    def separates_words(self, character: str) -> bool:
        return False


class Characters(Words):
    def split(self, line: str) -> list[str]:
        return list(line.replace(" ", SPACE_MARK))

    def join(self, tokens: list[str]) -> str:
        return "".join(tokens).replace(SPACE_MARK, " ")


class Subwords(Words):
    def spelled(self, token: str) -> str:
        """Counts a character that is written as several byte pieces at its first piece."""
        return _BYTE.sub("x", _UNSPELLED.sub("", token))


class Pieces(Subwords):
    def __init__(self, scheme: Scheme, known: dict[str, int]) -> None:
        super().__init__(scheme, known)
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=scheme.model)
        self._our_ids = self._ids_of(self._processor.id_to_piece(list(range(len(self._processor)))))

    def split(self, line: str) -> list[str]:
        pieces: list[str] = self._processor.encode(line, out_type=str)
        return pieces

    def ids(self, lines: list[str], threads: int) -> list[list[int]]:
        """Maps the model's own ids, which is faster. A piece that it lacks may still be in the vocabulary."""
        unknown, ours = self._processor.unk_id(), self._our_ids.__getitem__
        return [
            self._ids_of(self.split(line)) if unknown in ids else list(map(ours, ids))
            for line, ids in zip(lines, encode_lines(self._processor, lines, threads), strict=True)
        ]

    def join(self, tokens: list[str]) -> str:
        text: str = self._processor.decode(tokens)
        return text.replace(SPACE_MARK, " ")

    def separates_words(self, character: str) -> bool:
        return self.split(f"a{character}a") == self.split("a a")


class Merges(Subwords):
    def __init__(self, scheme: Scheme, known: dict[str, int]) -> None:
        super().__init__(scheme, known)
        with needs_extra("imported"):
            from subword_nmt.apply_bpe import BPE
        self._bpe = BPE(io.StringIO(scheme.model.decode()), vocab=known if scheme.known_only else None)

    def split(self, line: str) -> list[str]:
        if len(self._bpe.cache) > _MAX_REMEMBERED_WORDS:
            self._bpe.cache = {}
        pieces: list[str] = self._bpe.segment_tokens(_LONG_RUN.sub(r"\g<0> ", line).split(" "))
        return pieces

    def join(self, tokens: list[str]) -> str:
        return " ".join(tokens).replace(f"{CONTINUED} ", "").removesuffix(CONTINUED)


class OpenNmtTokens(Subwords):
    def __init__(self, scheme: Scheme, known: dict[str, int]) -> None:
        super().__init__(scheme, known)
        try:
            import pyonmttok
        except ModuleNotFoundError as error:
            raise MissingExtraError(
                "this model needs pyonmttok, which has no build past Python 3.12: build it from source, or "
                "tokenize the text yourself and import the checkpoint with --source-tokenizer whitespace "
                "--target-tokenizer whitespace"
            ) from error
        with tempfile.TemporaryDirectory() as folder:  # it reads a model only from a file
            (path := Path(folder, "model")).write_bytes(scheme.model)
            # Whatever file the options name, it is given this one: they can come from a bundle.
            options = {key: str(path) if key.endswith("_path") else it for key, it in scheme.options.items()}
            self._tokenizer = pyonmttok.Tokenizer(**options)

    def split(self, line: str) -> list[str]:
        tokens: list[str] = self._tokenizer(line, training=False)
        return tokens

    def join(self, tokens: list[str]) -> str:
        text: str = self._tokenizer.detokenize(tokens)
        return text


UNITS: dict[str, type[Words]] = {
    "words": Words,
    "characters": Characters,
    "sentencepiece": Pieces,
    "bpe": Merges,
    "onmttok": OpenNmtTokens,
}
