"""Pairs from one JSON object or array a line."""

from typing import Any

import msgspec

from s2s_export.errors import InputError
from s2s_export.text.lines import MAX_LINE_CHARACTERS
from s2s_export.text.tables.columns import Columns, find_columns


def json_pairs(lines: list[str], name: str, columns: Columns | None) -> list[tuple[str, str]]:
    pairs, keys = [], None
    for number, line in enumerate(lines, 1):
        if (
            len(line) > MAX_LINE_CHARACTERS or not line.strip()
        ):  # cut by the reader or blank, and to be skipped
            pairs.append((line, line))
        else:
            place = f"{name}, line {number}"
            fields = _fields(line, place)
            keys = keys or _keys(list(fields), place, columns)
            if missing := [key for key in keys if key not in fields]:
                raise InputError(f"{place}: has no {missing[0]!r}")
            pairs.append((_text(fields[keys[0]], keys[0], place), _text(fields[keys[1]], keys[1], place)))
    return pairs


def _fields(line: str, place: str) -> dict[str, Any]:
    """An array's items go by number, and a nested object's fields by their own names."""
    try:
        record = msgspec.json.decode(line, type=dict[str, Any] | list[Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{place}: not one JSON object or array ({error}); JSON Lines has one a line"
        ) from error
    if isinstance(record, list):
        return {str(number): item for number, item in enumerate(record, 1)}
    fields: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            fields |= {
                f"{key}.{inner}" if inner in record or inner in fields else inner: item
                for inner, item in value.items()
            }
        else:
            fields[key] = value
    return fields


def _keys(names: list[str], place: str, columns: Columns | None) -> list[str]:
    if names[:1] == ["1"]:
        return list(columns or "12")
    if columns and any(map(str.isdecimal, columns)):
        raise InputError(f"{place}: an object's fields have no order, so --columns must name them")
    return [names[index] for index in find_columns(names, place, columns, in_order=False)]


def _text(value: Any, key: str, place: str) -> str:
    if value is not None and type(value) not in (str, int):
        raise InputError(f"{place}: {key!r} is {type(value).__name__}, not text")
    return "" if value is None else str(value)
