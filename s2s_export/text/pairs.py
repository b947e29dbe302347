"""Corpora: two parallel files, or one file of tab-separated pairs."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from s2s_export.errors import InputError
from s2s_export.text.lines import read_file_blocks, read_lines

log = logging.getLogger(__name__)

_QUOTED = re.compile(r'"([^"]|"")*"')

Pair = tuple[str, str]
References = dict[str, list[str]]
"""Each source, with every target that it has."""


def read_parallel(source: Path, target: Path, encoding: str = "utf-8") -> list[Pair]:
    sources, targets = read_lines(source, encoding), read_lines(target, encoding)
    if len(sources) != len(targets):
        raise InputError(
            f"the sides differ in length: {source} has {len(sources)} lines, {target} has {len(targets)}"
        )
    return list(zip(sources, targets, strict=True))


def read_tab_separated(path: Path, encoding: str = "utf-8") -> list[Pair]:
    """Takes the first two columns. Quotation marks are text, unless every field is quoted."""
    pairs: list[Pair] = []
    for block in read_file_blocks(path, encoding):
        for line in block:
            source, tab, rest = line.partition("\t")
            if not tab and line.strip():
                raise InputError(f"{path}, line {len(pairs) + 1}: no tab between source and target")
            pairs.append((source, rest.partition("\t")[0]))
    if all(_QUOTED.fullmatch(field) for pair in pairs for field in pair if field.strip()):
        return [
            (source[1:-1].replace('""', '"'), target[1:-1].replace('""', '"')) for source, target in pairs
        ]
    return pairs


def usable_pairs(pairs: list[Pair], part: str) -> list[Pair]:
    kept = [pair for pair in pairs if pair[0].strip() and pair[1].strip()]
    if not kept:
        raise InputError(f"the {part} data has no pairs with text on both sides")
    if len(kept) < len(pairs):
        log.warning("Skipped %d %s pairs that are empty on a side.", len(pairs) - len(kept), part)
    return kept


def group_references(pairs: Iterable[Pair]) -> References:
    references: References = {}
    for source, target in pairs:
        references.setdefault(source.strip(), []).append(target)
    return references
