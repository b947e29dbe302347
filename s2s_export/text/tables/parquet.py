"""The records of a Parquet file."""

from collections.abc import Iterator
from io import BufferedIOBase
from itertools import chain

from s2s_export.errors import InputError, needs_extra
from s2s_export.text.tables.records import Record


def parquet_records(stream: BufferedIOBase, name: str) -> Iterator[Record]:
    with needs_extra("tables"):
        import pyarrow as pa
        import pyarrow.parquet as pq
    try:
        file = pq.ParquetFile(stream)
        columns = [it for it in file.schema_arrow.names if not it.startswith("__index_level_")]  # pandas' own
        rows = chain.from_iterable(batch.to_pylist() for batch in file.iter_batches(columns=columns))
        for number, row in enumerate(rows, 1):
            yield Record(f"{name}, row {number}", row)
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"{name}: not a valid Parquet file ({error})") from error
