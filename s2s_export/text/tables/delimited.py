"""Splits lines into rows of cells."""

import csv
import logging
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from s2s_export.errors import InputError
from s2s_export.text.lines import MAX_LINE_CHARACTERS

log = logging.getLogger(__name__)

_DELIMITERS = ",;\t"
_DECLARED = re.compile(r'"?sep=(.)"?')  # Excel's own first line
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_QUOTED_TAB = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+\t(?:[^"]|"")*+"(?:\t|$)')
_TOO_LONG = "x" * MAX_LINE_CHARACTERS
_SAMPLED_LINES = 1000


class Row(NamedTuple):
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def tab_rows(lines: list[str], name: str) -> list[Row]:
    """Quotation marks are text, unless a spreadsheet has clearly put them there."""
    rows = [Row(number, line.split("\t")) for number, line in enumerate(lines, 1)]
    width, _ = _commonest_width(rows)
    for row in rows:
        if len(lines[row.number - 1]) > MAX_LINE_CHARACTERS:  # cut by the reader, and to be skipped
            row.cells[:] = [_TOO_LONG] * width
    if wider := [row for row in rows if any(map(str.strip, row.cells[width:]))]:
        for row in wider:
            if _QUOTED_TAB.search(lines[row.number - 1]):
                raise InputError(f"{name}, line {row.number}: a quoted text holds a tab; make it a space")
        log.warning(
            "%s: %d lines, from line %d, have more than the usual %d columns; is there a tab in a text?",
            *(name, len(wider), wider[0].number, width),
        )
    marked = [cell for row in rows for cell in row.cells if '"' in cell]
    if marked and all(map(_QUOTED.fullmatch, marked)):
        bare = [cell for row in rows for cell in row.cells if cell.strip() and '"' not in cell]
        # A spreadsheet quotes every cell, or those with a mark of their own, or those and all with a comma.
        for_commas = all("," in cell for cell in marked) and not any("," in cell for cell in bare)
        if not bare or for_commas or any('"' in cell[1:-1] for cell in marked):
            for row in rows:
                row.cells[:] = [cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in row.cells]
    return rows


def csv_rows(lines: list[str], name: str, delimiter: str | None) -> list[Row]:
    if lines and (declared := _DECLARED.fullmatch(lines[0])):
        delimiter, lines = delimiter or declared[1], ["", *lines[1:]]
    delimiter = delimiter or _find_delimiter(lines[:_SAMPLED_LINES], name)
    if delimiter == "\t":
        return tab_rows(lines, name)
    rows, broken_at = _parse(lines, delimiter)
    if broken_at:
        raise InputError(f"{name}, line {broken_at}: not valid CSV, as a quotation mark is out of place")
    width, _ = _commonest_width(rows)
    for row in rows:
        if any(cell.strip() for cell in row.cells[width:]) and row.filled > 1:
            raise InputError(
                f"{name}, line {row.number}: {len(row.cells)} fields where most lines have {width}; "
                f"put quotation marks around a text that holds {delimiter!r}"
            )
    _refuse_merged_rows(lines, rows, name, delimiter, width)
    return rows


def _refuse_merged_rows(lines: list[str], rows: list[Row], name: str, delimiter: str, width: int) -> None:
    """A text may run over several lines. So does all that lies between two stray quotation marks."""
    spans = list(pairwise([*(row.number for row in rows), len(lines) + 1]))
    if not (long := [(start, end) for start, end in spans if end - start > 1]):
        return
    # Unless this file puts a space after its delimiters, one with a space is punctuation.
    plain = (lines[start - 1] for start, end in spans if end - start == 1)
    spaced = any(f"{delimiter} " in _QUOTED.sub("", line) for line in plain)
    mark = re.escape(delimiter)
    separator = re.compile(mark if spaced else f"{mark}(?! )")
    whole_cell = re.compile(f"(?<![^{mark}]) *{_QUOTED.pattern}(?![^{mark}])")
    for start, end in long:
        # Rows may leave out their last columns, and a text's middle line rarely holds a separator.
        fewest = width - 1 if end - start == 2 else 1
        own = (whole_cell.sub("", line) for line in lines[start - 1 : end - 1] if line.strip())
        if all(len(separator.findall(line)) >= fewest for line in own):
            raise InputError(
                f"{name}, line {start}: a quotation mark joins this line with those up to {end - 1}, "
                "though each could be a row; remove the mark if it is stray, "
                "or the line breaks if this is one text"
            )


def _parse(lines: list[str], delimiter: str) -> tuple[list[Row], int | None]:
    """Returns the rows before the first broken one, and that row's line number."""

    def whole(line: str) -> str:
        """A line that the reader cut may have lost a closing mark. It stays too long to be used."""
        if len(line) > MAX_LINE_CHARACTERS:
            return delimiter.join([_TOO_LONG] * 2)
        return line.replace("\r", " ") + "\n"

    reader = csv.reader(map(whole, lines), delimiter=delimiter, strict=True, skipinitialspace=True)
    rows, number = [], 1
    try:
        for cells in reader:
            rows.append(Row(number, cells))
            number = reader.line_num + 1
    except csv.Error:
        return rows, number
    return rows, None


def _find_delimiter(lines: list[str], name: str) -> str:
    """Returns the delimiter that cuts the most rows into the same number of fields."""

    def fit(mark: str) -> float:
        rows, broken_at = _parse([line.replace('"', "") for line in lines] if mark == "\t" else lines, mark)
        unread = len(lines) + 1 - broken_at if broken_at else 0
        return _commonest_width(rows)[1] / max(1, unread + sum(row.filled > 0 for row in rows))

    fits = {mark: fit(mark) for mark in _DELIMITERS}
    best = [mark for mark in fits if fits[mark] == max(fits.values())]
    if len(best) > 1 and fits[best[0]] > 0 and "\t" not in best:  # text holds commas, but hardly tabs
        raise InputError(f"{name}: both commas and semicolons could separate its fields; pass --delimiter")
    return best[-1] if fits[best[-1]] else ","


def _commonest_width(rows: list[Row]) -> tuple[int, int]:
    """Returns the commonest width of 2 or more (the narrower in a tie) and how many rows have it."""
    counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1 and row.filled)
    return max(counts.items(), key=lambda item: (item[1], -item[0]), default=(2, 0))
