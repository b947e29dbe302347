"""Corpora: two parallel files, or one table of pairs."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from s2s_export.errors import InputError, OptionError
from s2s_export.text.formats import read_pairs, read_texts
from s2s_export.text.sentences import MAX_SENTENCE_CHARACTERS
from s2s_export.text.tables.columns import ADVICE, Columns, Layout

log = logging.getLogger(__name__)

Pair = tuple[str, str]
References = dict[str, list[str]]
"""Each source, with every target that it has."""


@dataclass(frozen=True)
class PairReader:
    """Keeps empty and overlong pairs in their places, for the caller to skip or refuse."""

    encoding: str = "utf-8"
    columns: Columns | None = None
    delimiter: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '" \r\n'):
            raise OptionError(f"--delimiter takes one mark, such as ';', not {self.delimiter!r}")
        columns = self.columns
        if columns and (
            len(columns) != 2 or columns[0] == columns[1] or not all(c.strip("0") for c in columns)
        ):
            raise OptionError("--columns takes two names or two numbers from 1, as in de,en or 2,3")

    def parallel(self, source: Path, target: Path) -> list[Pair]:
        sources, targets = (read_texts(path, self.encoding, cut_long=True) for path in (source, target))
        if len(sources) != len(targets):
            raise InputError(
                f"the sides differ in length: {source} has {len(sources)} lines, {target} has {len(targets)}"
            )
        return list(zip(sources, targets, strict=True))

    def table(self, path: Path) -> list[Pair]:
        return read_pairs(path, self.encoding, Layout(self.columns, self.delimiter))

    def glossary(self, path: Path) -> list[Pair]:
        try:
            return read_pairs(path, self.encoding, Layout(is_glossary=True))
        except InputError as error:
            cause, names_the_option, _ = str(error).partition(ADVICE)
            if not names_the_option:
                raise
            raise InputError(
                f"{cause}Keep two columns, or name them source and target in a header"
            ) from error


def usable_pairs(pairs: list[Pair], part: str) -> list[Pair]:
    filled = [pair for pair in pairs if pair[0].strip() and pair[1].strip()]
    kept = [pair for pair in filled if max(map(len, pair)) <= MAX_SENTENCE_CHARACTERS]
    if len(filled) < len(pairs) and kept:
        log.warning("Skipped %d %s pairs that are empty on a side.", len(pairs) - len(filled), part)
    if len(kept) < len(filled):
        limit = f"{MAX_SENTENCE_CHARACTERS:,}"
        log.warning(
            "Skipped %d %s pairs with more than %s characters on a side.",
            len(filled) - len(kept),
            part,
            limit,
        )
    if not kept:
        raise InputError(f"the {part} data has no pairs with text on both sides, within the limits")
    return kept


def group_references(pairs: Iterable[Pair]) -> References:
    references: References = {}
    for source, target in pairs:
        references.setdefault(source.strip(), []).append(target)
    return references
