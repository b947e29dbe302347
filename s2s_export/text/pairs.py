"""Reads pairs from two parallel files, from one table, or from memory."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from s2s_export.errors import InputError, OptionError
from s2s_export.files import StrPath
from s2s_export.text.formats import read_table, read_texts
from s2s_export.text.sentences import MAX_SENTENCE_CHARACTERS
from s2s_export.text.tables.columns import ADVICE, Layout

log = logging.getLogger(__name__)

Pair = tuple[str, str]
References = dict[str, list[str]]
"""Each source has a list of its targets."""


@dataclass(frozen=True)
class PairFiles:
    """One file of pairs, or a file of sources with a file of their targets."""

    path: StrPath
    target: StrPath | None = None
    encoding: str = "utf-8"
    columns: Sequence[str | int] | None = None
    delimiter: str | None = None

    def read(self) -> list[Pair]:
        """Keeps empty and overlong pairs in their places, for the caller to skip or refuse."""
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '" \r\n'):
            raise OptionError(f"--delimiter takes one character, such as ';', not {self.delimiter!r}")
        given = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        columns: Any = None if given is None else tuple(str(column).strip() for column in given)
        if given is not None and not (
            len(columns) == len(set(columns)) == 2 and all(c.strip("0") for c in columns)
        ):
            raise OptionError("--columns takes two names or two numbers from 1, as in de,en or 2,3")
        if self.target is None:
            return read_table(Path(self.path), self.encoding, Layout(columns, self.delimiter))
        sources, targets = (
            read_texts(Path(it), self.encoding, cut_long=True) for it in (self.path, self.target)
        )
        if len(sources) != len(targets):
            counts = f"{self.path} has {len(sources)} lines, {self.target} has {len(targets)}"
            raise InputError(f"the sides differ in length: {counts}")
        return list(zip(sources, targets, strict=True))


type Pairs = StrPath | PairFiles | Iterable[Sequence[str]] | Mapping[str, str]


def read_pairs(pairs: Pairs) -> list[Pair]:
    if isinstance(pairs, str | os.PathLike | PairFiles):
        return (pairs if isinstance(pairs, PairFiles) else PairFiles(pairs)).read()
    if not isinstance(pairs, Iterable):
        raise InputError(f"pairs must be a file or a list of (source, target), not {type(pairs).__name__}")
    items = pairs.items() if isinstance(pairs, Mapping) else pairs
    return [_checked_pair(item, number) for number, item in enumerate(items, 1)]


def _checked_pair(item: object, number: int) -> Pair:
    texts = tuple(item) if isinstance(item, Iterable) and not isinstance(item, str | Mapping | Set) else ()
    if len(texts) != 2 or not all(isinstance(text, str) for text in texts):
        hint = (
            "; for two files, pass PairFiles(source, target)" if isinstance(item, str | os.PathLike) else ""
        )
        raise InputError(f"pair {number} must be two strings, (source, target), not {repr(item)[:80]}{hint}")
    if re.search("[\0\ud800-\udfff]", "".join(texts)):
        raise InputError(f"pair {number} holds a NUL or a surrogate: was it read in the wrong encoding?")
    return str(texts[0]), str(texts[1])


def name_of(pairs: Pairs | None) -> str:
    """Names the files without their folders, which a bundle should not reveal."""
    paths = (pairs.path, pairs.target) if isinstance(pairs, PairFiles) else (pairs,)
    names = [Path(path).name for path in paths if isinstance(path, str | os.PathLike)]
    return " and ".join(names) or "Pairs given in Python"


def read_glossary(path: Path, encoding: str = "utf-8") -> list[Pair]:
    try:
        return read_table(path, encoding, Layout(is_glossary=True))
    except InputError as error:
        cause, names_the_option, _ = str(error).partition(ADVICE)
        if not names_the_option:
            raise
        raise InputError(f"{cause}Keep two columns, or name them source and target in a header") from error


def usable_pairs(pairs: list[Pair], part: str) -> list[Pair]:
    filled = [pair for pair in pairs if pair[0].strip() and pair[1].strip()]
    kept = [pair for pair in filled if max(map(len, pair)) <= MAX_SENTENCE_CHARACTERS]
    if len(filled) < len(pairs) and kept:
        log.warning("Skipped %d %s pairs that are empty on a side.", len(pairs) - len(filled), part)
    if long := len(filled) - len(kept):
        limit = f"{MAX_SENTENCE_CHARACTERS:,}"
        log.warning("Skipped %d %s pairs with more than %s characters on a side.", long, part, limit)
    if not kept:
        raise InputError(f"the {part} data has no pairs with text on both sides, within the limits")
    return kept


def group_references(pairs: Iterable[Pair]) -> References:
    references: References = {}
    for source, target in pairs:
        references.setdefault(source.strip(), []).append(target)
    return references
