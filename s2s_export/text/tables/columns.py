"""Which rows of a table are pairs, and which two columns."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from s2s_export.errors import InputError
from s2s_export.text.tables.delimited import Row

log = logging.getLogger(__name__)

Columns = tuple[str, str]
"""The source's and the target's column are each given as a name, or as a number from 1."""

ADVICE = "Pass --columns"
_SOURCE_NAMES = {"source", "src", "input", "original", "word", "spelling", "grapheme", "graphemes"}
_TARGET_NAMES = {
    "target",
    "tgt",
    "trg",
    "output",
    "translation",
    "reference",
    "pronunciation",
    "phonemes",
    "ipa",
}
_LANGUAGES = set(
    "ar arabic cs czech de german deutsch en english englisch es spanish español fr french français "  # noqa: SIM905
    "hi hindi hu hungarian it italian ja japanese ko korean nl dutch pl polish pt portuguese ru russian "
    "tr turkish uk ukrainian vi vietnamese zh chinese".split()
)
_LABEL = re.compile(r"[^\W\d][\w()/-]{0,40}(?: [\w()/-]{1,40}){0,2}")
_NOTE = re.compile(r"#.*|.*:")
_ATTRIBUTION = re.compile(r"CC[- ]BY\b.*")  # the third column of Tatoeba's pairs
_MAX_TITLE_ROWS = 20
_MIN_TELLING_ROWS = 3


class Layout(NamedTuple):
    """What the user has said of a table."""

    columns: Columns | None = None
    delimiter: str | None = None
    is_glossary: bool = False
    """A glossary's rows are words, which look like a header, and no option can name its columns."""


def choose_pairs(rows: list[Row], name: str, layout: Layout, spreadsheet: bool) -> list[tuple[str, str]]:
    """Returns the pairs. A `spreadsheet` usually has a header, so its first row is doubted sooner."""
    columns = layout.columns
    top = [index for index, row in enumerate(rows[: _MAX_TITLE_ROWS + 1]) if row.filled > 1]
    header = _find_header(rows, top, name, layout)
    if header is not None:
        places = find_columns(rows[header].cells, name, columns)
        chosen = [rows[header].cells[place].strip() for place in places if place < len(rows[header].cells)]
        log.info("%s: line %d is a header; reading %s.", name, rows[header].number, " to ".join(chosen))
        rows = rows[header + 1 :]
    elif columns and top:
        places = find_columns(rows[top[0]].cells, name, columns)
    else:
        places = _two_columns(rows, name)
        if top and not layout.is_glossary:
            _refuse_a_possible_header(rows[top[0] :], name, spreadsheet)

    for row in rows:
        if len(row.cells) <= max(places) and row.filled:
            by_tab = max(places) == 1 and not spreadsheet
            lacks = "no tab between source and target" if by_tab else f"no column {max(places) + 1}"
            hint = "; if it is a title, remove it" + ("" if spreadsheet else "; for CSV, pass --delimiter")
            raise InputError(f"{name}, line {row.number}: {lacks}{hint if row is rows[0] else ''}")
    return [(row.cells[places[0]], row.cells[places[1]]) if row.filled else ("", "") for row in rows]


def find_columns(
    header: Sequence[str], name: str, columns: Columns | None, in_order: bool = True
) -> tuple[int, int]:
    """With `in_order`, two columns whose names say nothing are the source and then the target."""
    names = [cell.strip().casefold() for cell in header]
    if columns is None:
        found = [
            [place for place, cell in enumerate(names) if cell in role]
            for role in (_SOURCE_NAMES, _TARGET_NAMES)
        ]
        # Beside these, "source" may well say where a text came from.
        rivals = {"text", "sentence", *_LANGUAGES}.intersection(names)
        if all(len(places) == 1 for places in found) and not rivals:
            if unread := [repr(it[:40]) for it in names if it and it not in _SOURCE_NAMES | _TARGET_NAMES]:
                log.warning("%s: leaving out %s. --columns chooses others.", name, ", ".join(unread))
            return found[0][0], found[1][0]
        filled = [place for place, cell in enumerate(names) if cell]
        if in_order and len(filled) == 2 and filled[1] not in found[0] and filled[0] not in found[1]:
            return filled[0], filled[1]
        raise unclear_names(name, header)

    def place(column: str) -> int:
        if column.isdecimal():
            return int(column) - 1
        if (count := names.count(column.casefold())) != 1:
            raise InputError(f"{name}: {count or 'no'} columns are named {column!r}, among {_listed(header)}")
        return names.index(column.casefold())

    return place(columns[0]), place(columns[1])


def unclear_names(place: str, names: Sequence[str]) -> InputError:
    return InputError(f"{place}: which of {_listed(names)} are the source and target? {ADVICE} SOURCE,TARGET")


def unclear_columns(place: str, count: int) -> InputError:
    return InputError(
        f"{place}: has {count} columns, and only two can be read. {ADVICE} 1,2 or 2,3, for example"
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name.strip()[:40]) for name in names if name.strip())


def _two_columns(rows: list[Row], name: str) -> tuple[int, int]:
    """With no header and no --columns, a further column may be an id, or features that the model needs."""
    filled: set[int] = set()
    for row in rows:
        if len(row.cells) > 2 or filled != {0, 1}:  # the usual row adds nothing, and is passed quickly
            filled |= {
                place
                for place, cell in enumerate(row.cells)
                if cell.strip() and row.filled > 1 and not (place > 1 and _ATTRIBUTION.fullmatch(cell))
            }
        if len(filled) > 2:
            if 2 * sum(other.filled > 2 for other in rows) < sum(other.filled > 1 for other in rows):
                raise InputError(
                    f"{name}, line {row.number}: has more columns than most lines; if a text holds a tab, "
                    f"make it a space. Or are they notes? {ADVICE} 1,2"
                )
            raise unclear_columns(f"{name}, line {row.number}", max(filled) + 1)
    return (min(filled), max(filled)) if len(filled) == 2 else (0, 1)


def _find_header(rows: list[Row], top: list[int], name: str, layout: Layout) -> int | None:
    """`top` indexes the first rows with two cells or more."""
    settled = bool(layout.columns or layout.is_glossary)
    named = {column.casefold() for column in layout.columns or () if not column.isdecimal()}
    for rank, index in enumerate(top):
        names = {cell.strip().casefold() for cell in rows[index].cells}
        if named:
            if named <= names:
                return index
            continue
        by_role = bool(names & _SOURCE_NAMES and names & _TARGET_NAMES)
        by_language = len(names & _LANGUAGES) > 1
        if by_language and not by_role and settled and all(map(_is_labels, (rows[other] for other in top))):
            return None  # in a list of words, "es" and "it" are a pair
        if by_role or by_language:
            set_off = by_role and not rows[index - 1].filled
            if set_off or all(_NOTE.fullmatch(rows[above].cells[0].strip()) for above in top[:rank]):
                return index
            if not settled and not all(map(_is_labels, (rows[other] for other in top[rank:]))):
                raise InputError(
                    f"{name}, line {rows[index].number}: this looks like a header, but pairs come before it; "
                    "pass --columns with its names if it is one, or --columns 1,2 if it is a pair"
                )
    return None


def _is_labels(row: Row) -> bool:
    return all(_LABEL.fullmatch(cell.strip()) for cell in row.cells if cell.strip())


def _refuse_a_possible_header(rows: list[Row], name: str, spreadsheet: bool) -> None:
    first, *others = (row for row in rows if row.filled > 1)
    if not _is_labels(first):
        return
    if spreadsheet or (len(others) >= _MIN_TELLING_ROWS and _stands_out(first, others)):
        labels = ",".join([cell.strip() for cell in first.cells if cell.strip()][:2])
        raise InputError(
            f"{name}, line {first.number}: this may be a header; pass --columns {labels!r} if it is, "
            "or --columns 1,2 if it is a pair"
        )


def _stands_out(first: Row, others: list[Row]) -> bool:
    """Labels above sentences, or one long word above spelled-out symbols."""
    if not any(all(_LABEL.fullmatch(cell.strip()) for cell in row.cells[:2]) for row in others):
        return True
    symbols = (symbol for row in others for symbol in row.cells[1].split())
    return max(map(len, first.cells[1].split()), default=0) > 2 * max(map(len, symbols), default=0)
