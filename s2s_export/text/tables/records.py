"""Pairs from records with named fields, as JSON, Parquet and translation files have them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from s2s_export.errors import InputError
from s2s_export.text.tables.columns import Columns, find_columns, unclear_columns


class Record(NamedTuple):
    place: str
    """This names the file, and the record's line or number in it."""
    value: Any
    """This is an object, an array or a text. None stands for a blank line."""


def record_pairs(records: Iterable[Record], columns: Columns | None, ordered: bool) -> list[tuple[str, str]]:
    """`ordered` says whether the order of an object's fields means something."""
    pairs, keys = [], None
    for place, value in records:
        if value is None:
            pairs.append(("", ""))
            continue
        fields = _fields(value, place)
        if isinstance(value, list) and not columns and any(item not in (None, "") for item in value[2:]):
            raise unclear_columns(place, len(value))
        keys = keys or _keys(list(fields), place, columns, ordered)
        if missing := [key for key in keys if key not in fields]:
            raise InputError(f"{place}: has no {missing[0]!r}")
        pairs.append((_text(fields[keys[0]], keys[0], place), _text(fields[keys[1]], keys[1], place)))
    return pairs


def record_texts(records: Iterable[Record]) -> list[str]:
    """Returns the texts of records that have one field each."""
    texts = []
    for place, value in records:
        fields = _fields(value, place) if isinstance(value, dict | list) else {"it": value}
        if len(fields) != 1:
            raise several_columns(place)
        [(key, text)] = fields.items()
        texts.append(_text(text, key, place))
    return texts


def several_columns(place: str) -> InputError:
    return InputError(
        f"{place}: has several columns, where one text a line is wanted; "
        "save that column alone, or give a file of pairs to a command that takes --pairs"
    )


def _fields(record: Any, place: str) -> dict[str, Any]:
    """An array's items go by number, and a nested object's fields by their own names."""
    if isinstance(record, list):
        return {str(number): item for number, item in enumerate(record, 1)}
    if not isinstance(record, dict):
        raise InputError(f"{place}: not an object or an array, which a pair must be")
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


def _keys(names: list[str], place: str, columns: Columns | None, ordered: bool) -> list[str]:
    if names[:1] == ["1"]:
        return list(columns or "12")
    if columns and not ordered and any(map(str.isdecimal, columns)):
        raise InputError(f"{place}: its fields have no order, so --columns must name them")
    indices = find_columns(names, place, columns, in_order=ordered)
    if max(indices) >= len(names):
        raise InputError(f"{place}: no column {max(indices) + 1}")
    return [names[index] for index in indices]


def _text(value: Any, key: str, place: str) -> str:
    if value is not None and type(value) not in (str, int):
        raise InputError(f"{place}: {key!r} is {type(value).__name__}, not text")
    return "" if value is None else str(value)
