"""Which reader a file's name chooses, for pairs and for single texts."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from s2s_export.errors import InputError
from s2s_export.text.compression import open_content
from s2s_export.text.lines import read_blocks, read_document, refuse_bare_carriage_returns
from s2s_export.text.tables.columns import Layout, choose_pairs
from s2s_export.text.tables.delimited import csv_rows, tab_rows
from s2s_export.text.tables.json_records import json_records
from s2s_export.text.tables.localization import po_records, tmx_pairs, xliff_records
from s2s_export.text.tables.parquet import parquet_records
from s2s_export.text.tables.records import record_pairs, record_texts, several_columns
from s2s_export.text.tables.workbooks import refuse_dates, workbook_rows

_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOK, _XLIFF = (".xlsx", ".xlsm", ".xls", ".ods"), (".xlf", ".xliff")
_LOCALIZATION = (".tmx", ".po", *_XLIFF)
NOT_PLAIN_TEXT = (".parquet", ".tar", *_WORKBOOK, *_LOCALIZATION)


def read_table(path: Path, encoding: str, layout: Layout) -> list[tuple[str, str]]:
    name, columns = str(path), layout.columns
    with open_content(path) as (stream, suffix):
        if suffix in _JSON:
            records = json_records(read_document(stream, name, encoding), name, of_pairs=True)
            return record_pairs(records, columns, ordered=False)
        if suffix == ".parquet":
            return record_pairs(parquet_records(stream, name), columns, ordered=True)
        if suffix == ".tmx":
            return tmx_pairs(stream, name, columns)
        if suffix in _XLIFF:
            return record_pairs(xliff_records(stream, name), columns, ordered=True)
        if suffix == ".po":
            return record_pairs(
                po_records(read_document(stream, name, encoding), name), columns, ordered=True
            )
        if suffix in _WORKBOOK:
            pairs = choose_pairs(workbook_rows(stream, name), name, layout, spreadsheet=True)
            refuse_dates(chain.from_iterable(pairs))
            return pairs
        lines = list(chain.from_iterable(read_blocks(stream, name, encoding, cut_long=True)))
    if len(lines) == 1:
        refuse_bare_carriage_returns(lines[0], name)
    spreadsheet = suffix == ".csv" or layout.delimiter not in (None, "\t")
    rows = csv_rows(lines, name, layout.delimiter) if spreadsheet else tab_rows(lines, name)
    del lines  # a large corpus is held twice at most
    return choose_pairs(rows, name, layout, spreadsheet)


def read_texts(path: Path, encoding: str = "utf-8", cut_long: bool = False) -> list[str]:
    return list(chain.from_iterable(read_text_blocks(path, encoding, cut_long)))


def read_text_blocks(path: Path, encoding: str = "utf-8", cut_long: bool = False) -> Iterator[list[str]]:
    """Yields a text file's lines as `read_blocks` does, or the cells of a table with one column."""
    name = str(path)
    with open_content(path) as (stream, suffix):
        if suffix in _JSON:
            yield record_texts(json_records(read_document(stream, name, encoding), name, of_pairs=False))
        elif suffix == ".parquet":
            yield record_texts(parquet_records(stream, name))
        elif suffix in _WORKBOOK:
            rows = workbook_rows(stream, name)
            filled = {place for row in rows for place, cell in enumerate(row.cells) if cell.strip()}
            if len(filled) > 1:
                raise several_columns(name)
            refuse_dates(texts := [row.cells[min(filled, default=0)] for row in rows])
            yield texts
        elif suffix in _LOCALIZATION:
            raise InputError(f"{name} holds pairs, where one text a line is wanted: it goes with --pairs")
        else:
            yield from read_blocks(stream, name, encoding, cut_long)
