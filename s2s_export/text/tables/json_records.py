"""The records of a JSON array, or of JSON Lines."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from s2s_export.errors import InputError
from s2s_export.text.tables.records import Record

_ARRAY_OF_RECORDS = re.compile(r"\s*\[\s*[\[{\]]")


def json_records(text: str, name: str, of_pairs: bool) -> Iterator[Record]:
    """In a file `of_pairs`, an array of texts is one pair, and otherwise it is all the records."""
    if _ARRAY_OF_RECORDS.match(text) or (not of_pairs and text.lstrip().startswith("[")):
        for number, value in enumerate(_decode(text, name, "not a JSON array"), 1):
            yield Record(f"{name}, item {number}", value)
        return
    for number, line in enumerate(text.removesuffix("\n").split("\n") if text else (), 1):
        place, cause = f"{name}, line {number}", "not one JSON value; give an array of records, or one a line"
        yield Record(place, _decode(line, place, cause) if line.strip() else None)


def _decode(text: str, place: str, cause: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{place}: {cause} ({error})") from error
