"""One side of a foreign model: its vocabulary, and the tokenizer that goes with it."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

from s2s_export.errors import InputError
from s2s_export.files import StrPath
from s2s_export.importers.checkpoint import CheckpointReader
from s2s_export.text.lines import read_lines
from s2s_export.text.tokenizers import Tokenizer, TokenizerConfig
from s2s_export.text.tokenizers.imported import ImportedTokenizer, ImportedVocabulary
from s2s_export.text.tokenizers.spacy_words import SpacyTokenizer
from s2s_export.text.tokenizers.units import CONTINUED, JOINER, SPACE_MARK, Scheme

log = logging.getLogger(__name__)

_MARKS = re.compile(f"[{SPACE_MARK}{JOINER}]|{CONTINUED}$|</w>$")
_MARKED_SHARE = 0.1  # no list of plain words has so many tokens with a subword's mark
_FITTING_SHARE = 0.9  # a vocabulary may also hold tags, and text that its tokenizer did not know
_PLAIN_SCHEMES = {"whitespace": Scheme("words"), "characters": Scheme("characters")}


@dataclass(frozen=True)
class SideOptions:
    """What the user has said about the source or the target."""

    name: str
    vocabulary: Path | None = None
    tokenizer: str | None = None
    """This is a file, spacy:LANGUAGE, whitespace or characters."""

    @classmethod
    def of(cls, name: str, vocabulary: StrPath | None, tokenizer: StrPath | None) -> Self:
        return cls(
            name, Path(vocabulary) if vocabulary else None, os.fspath(tokenizer) if tokenizer else None
        )


@dataclass(frozen=True)
class Side:
    given: SideOptions
    tokens: list[str]
    """The tokens are in the order of the checkpoint's rows."""
    specials: Sequence[str]
    """These are the toolkit's names for the unknown, padding, start and end tokens."""
    config: TokenizerConfig = field(default_factory=lambda: TokenizerConfig("imported"))
    scheme: Scheme = field(default_factory=Scheme)
    model_files: Sequence[Path] = ()
    """The subword model that the checkpoint names may be at any of these paths."""

    @property
    def order(self) -> list[int]:
        """Returns the checkpoint's id for each of our ids."""
        first = [self.tokens.index(token) for token in self.specials]
        return first + [row for row in range(len(self.tokens)) if row not in first]

    @property
    def has_words(self) -> bool:
        marked = sum(bool(_MARKS.search(token)) for token in self.tokens) > _MARKED_SHARE * len(self.tokens)
        return self.scheme.units == "words" and not marked

    def settled(self, reader: CheckpointReader, rows: int | None) -> Side:
        """Returns the side with its tokenizer, given or found. `rows` is the embedding's height."""
        name, given = self.given.name, self.given.tokenizer
        if not self.tokens:  # its file is missing, which has been said
            return self
        missing = [token for token in self.specials if token not in self.tokens]
        reader.refuse_any({f"the {name} vocabulary lacks {' '.join(missing)}": missing})
        if rows and rows != len(self.tokens):
            blank = [line for line, token in enumerate(self.tokens, 1) if not token.strip()]
            hint = f" (blank line {blank[0]} counts as one)" if blank and rows < len(self.tokens) else ""
            reader.refuse(
                f"the {name} vocabulary has {len(self.tokens):,} tokens{hint}, and its embedding {rows:,}"
            )
        if given in _PLAIN_SCHEMES:
            return self._with(_PLAIN_SCHEMES[given])
        if given and given.startswith("spacy:"):
            config = msgspec.structs.replace(self.config, kind="spacy", language=given.removeprefix("spacy:"))
            return replace(self, config=config, scheme=Scheme())
        if given and not Path(given).is_file():
            reader.refuse(
                f"--{name}-tokenizer {given} is not a file, spacy:LANGUAGE, whitespace or characters"
            )
            return self
        if given or self.model_files:
            return self._with_model(reader, [Path(given)] if given else self.model_files)
        if self.scheme.units == "words" and not self.has_words:
            reader.refuse(
                f"the {name} tokens are subwords: name their model with --{name}-tokenizer FILE, "
                f"or pass --{name}-tokenizer whitespace if you split the text yourself"
            )
        return self

    def tokenizer(self) -> Tokenizer:
        tokens = [self.tokens[row] for row in self.order]
        if self.config.kind == "spacy":
            return SpacyTokenizer(self.config, SpacyTokenizer.listing(self.config, tokens))
        return ImportedTokenizer(self.config, msgspec.json.encode(ImportedVocabulary(tokens, self.scheme)))

    def _with(self, scheme: Scheme) -> Side:
        return replace(self, config=msgspec.structs.replace(self.config, kind="imported"), scheme=scheme)

    def _with_model(self, reader: CheckpointReader, paths: Sequence[Path]) -> Side:
        """Picks the file that fits the vocabulary, because both sides' models may have had the same name."""
        name, found = self.given.name, [path for path in paths if path.is_file()]
        wanted = {bare for token in self.tokens if len(bare := _MARKS.sub("", token)) > 1}
        wanted -= {token for token in wanted if token in self.specials or token.startswith("averyunlikely")}
        cause = f"{found[0]} is not the" if found else f"there is no {paths[0]}, the"
        for path in found:
            try:
                scheme, pieces = _read_model(path)
            except InputError as error:
                cause = f"{_without_advice(error)}, so it is not the"
                continue
            if len(wanted & {_MARKS.sub("", piece) for piece in pieces}) >= _FITTING_SHARE * len(wanted):
                log.info("The %s's subword model is %s.", name, path)
                return self._with(self._holding(scheme))
        reader.refuse(f"{cause} {name} vocabulary's subword model: name it with --{name}-tokenizer FILE")
        return self

    def _holding(self, found: Scheme) -> Scheme:
        if self.scheme.units == "onmttok":
            key = "bpe_model_path" if found.units == "bpe" else "sp_model_path"
            return msgspec.structs.replace(
                self.scheme, model=found.model, options=self.scheme.options | {key: ""}
            )
        restricts = self.scheme.known_only and found.units == "sentencepiece"
        model = _restricted(found.model, set(self.tokens)) if restricts else found.model
        return msgspec.structs.replace(self.scheme, units=found.units, model=model)


def read_vocabulary(reader: CheckpointReader, given: SideOptions, usual: Path | None = None) -> list[str]:
    """Reads one token from each line, even whitespace. Only empty lines at the end are not tokens."""
    path = given.vocabulary or usual
    if path is None:
        reader.refuse(f"it needs --{given.name}-vocab FILE, with one token a line in the order of the ids")
        return []
    try:
        tokens = read_lines(path)
    except InputError as error:
        reader.refuse(_without_advice(error))
        return []
    while tokens and not tokens[-1]:
        tokens.pop()
    reader.refuse_any({f"{path} is empty": not tokens})
    return [token.rstrip(" \t") if token.strip() else token for token in tokens]


def _without_advice(error: InputError) -> str:
    """Drops the advice to pass --encoding, which does not apply to a model's own files."""
    return str(error).partition(", or name its encoding")[0]


def places(recorded: str, folder: Path) -> list[Path]:
    """Returns the paths at which a file that training knew as `recorded` may be now."""
    return [folder / re.split(r"[/\\]", recorded)[-1], Path(recorded), folder.parent / recorded]


def _read_model(path: Path) -> tuple[Scheme, list[str]]:
    """Returns a subword model and its pieces. A text file that is not BPE codes has no pieces."""
    content = path.read_bytes()
    try:
        processor = SentencePieceProcessor(model_proto=content)
        return Scheme("sentencepiece", content), processor.id_to_piece(list(range(len(processor))))
    except RuntimeError:
        lines = [line.strip(" ") for line in read_lines(path) if line.strip(" ")]
    merges = [line.split(" ") for line in lines]
    pieces = ["".join(merge) for merge in merges] if all(len(merge) == 2 for merge in merges) else []
    return Scheme("bpe", "\n".join(lines).encode() + b"\n"), pieces


def _restricted(model: bytes, known: set[str]) -> bytes:
    """Does what SentencePiece's SetVocabulary did, which its later releases have removed."""
    proto = sentencepiece_model_pb2.ModelProto.FromString(model)  # type: ignore[attr-defined]
    for piece in proto.pieces:
        if piece.type == piece.NORMAL and len(piece.piece) > 1 and piece.piece not in known:
            piece.type = piece.UNUSED
    return bytes(proto.SerializeToString())
