"""Reads files as tables whose rows say where they came from."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from s2s_export.errors import InputError
from s2s_export.text.formats import read_text_blocks

IDENTITY = ("file", "line")
RESULTS = {
    "translation": pa.string(),
    "score": pa.float64(),
    "truncated": pa.bool_(),
    "unknown": pa.list_(pa.string()),
    "incomplete": pa.bool_(),
    "error": pa.string(),
}


def check_file(path: Path, column: str) -> None:
    """Refuses all that can be refused before a cluster starts."""
    if not path.is_file():
        raise InputError(f"cannot read {path}: there is no such file")
    if path.suffix == ".parquet":
        try:
            schema = pq.read_schema(path)
        except pa.ArrowException as error:
            raise InputError(f"cannot read {path}: {error}") from error
        if column not in schema.names or not _is_text(schema.field(column).type):
            raise InputError(
                f"{path} has no text column {column!r}: pass --column with one of {', '.join(schema.names)}"
            )
        if taken := {*IDENTITY, *RESULTS}.intersection(schema.names):
            raise InputError(
                f"{path} has a column {min(taken)!r}, which the results would replace: rename it"
            )


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def read_rows(path: Path, name: str, column: str, encoding: str, cut_long: bool) -> Iterator[pa.Table]:
    """Ray's own reader of text would drop blank lines, and split others at U+2028."""
    if path.suffix == ".parquet":
        tables = (pa.Table.from_batches([batch]) for batch in pq.ParquetFile(path).iter_batches())
    else:
        tables = (pa.table({column: lines}) for lines in read_text_blocks(path, encoding, cut_long))
    done = 0
    for table in tables:
        numbers = pa.array(range(done + 1, done + 1 + len(table)), pa.int64())
        yield table.add_column(0, "line", numbers).add_column(0, "file", pa.repeat(name, len(table)))
        done += len(table)


def count_marked(folder: Path) -> tuple[int, Counter[str]]:
    """Counts all rows of the results, and those that each of the columns for trouble marks."""
    total, marked = 0, Counter[str]()
    for path in folder.glob("*.parquet"):
        marks = pq.read_table(path, columns=["truncated", "unknown", "incomplete", "error"])
        total += len(marks)
        marked.update({name: sum(map(bool, marks[name].to_pylist())) for name in marks.column_names})
    return total, marked
