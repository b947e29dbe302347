"""Runs a dataset through a pool of actors, each with a Translator of its own."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from s2s_export.errors import InputError, OptionError, S2SError, needs_extra
from s2s_export.files import staged_folder
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.processing.preprocessing import check_options
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.translator import Translator

with needs_extra("ray"):
    import pyarrow as pa
    import ray.data

    from s2s_export.cluster.rows import RESULTS, check_file, count_marked, read_rows

_BLOCK_BYTES = 1 << 18  # an actor takes a block at a time, and Ray's own would hold most files whole
_FILE_ROWS = 100_000
_OWN_ERROR = re.compile(r"s2s_export\.errors\.\w+: (.*)")


def translate_files(
    translator: Translator,
    options: DecodeOptions,
    files: Sequence[Path],
    output: Path,
    address: str,
    encoding: str,
    **job: Any,
) -> tuple[int, Counter[str]]:
    """Returns `count_marked` of the results. `job` holds the keywords of `translate_dataset`."""
    check_options(translator.bundle, options)
    if output.exists() and any(output.iterdir()):
        raise OptionError(f"{output} is not empty: name a new folder")
    for path in files:
        check_file(path, job["column"])
    join_cluster(address, job["actors"], job["gpu"])
    rows = read_files(files, job["column"], encoding, options.keep_going)
    write_results(translate_dataset(rows, translator, options, **job), output)
    return count_marked(output)


def read_files(paths: Sequence[Path], column: str, encoding: str, keep_going: bool) -> ray.data.Dataset:
    """Reads text or Parquet files, which every node must see, and adds the columns `file` and `line`."""

    def read(files: pa.Table) -> Iterator[pa.Table]:
        for file in files.to_pylist():
            yield from read_rows(Path(file["path"]), file["name"], column, encoding, keep_going)

    files = ray.data.from_items([{"path": str(path.absolute()), "name": str(path)} for path in paths])
    files.context.target_max_block_size = _BLOCK_BYTES
    # With no core of its own, reading is neither fused into one actor's task nor starved by the actors.
    return files.map_batches(read, batch_format="pyarrow", batch_size=None, num_cpus=0)


def translate_dataset(
    dataset: ray.data.Dataset,
    translator: Translator,
    options: DecodeOptions = DEFAULT_OPTIONS,
    *,
    column: str = "source",
    actors: int | None = None,
    gpu: bool = False,
) -> ray.data.Dataset:
    """Adds the results to each row. Each actor opens the translator's bundle, on one core or one GPU."""
    path, settings = translator.settings()
    settings |= {"device": "cuda" if gpu else "cpu", "threads": 1}
    return dataset.map_batches(
        _Actor,
        fn_constructor_args=(path, settings, options, column),
        batch_format="pyarrow",
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(size=actors),
        num_cpus=int(not gpu),
        num_gpus=int(gpu),
    )


class _Actor:
    def __init__(
        self, path: Path | None, settings: dict[str, Any], options: DecodeOptions, column: str
    ) -> None:
        self._translator, self._options, self._column = Translator(path, **settings), options, column

    def __call__(self, rows: pa.Table) -> pa.Table:
        lines = [line or "" for line in rows[self._column].to_pylist()]
        found = self._translator.translate_batch(lines, self._options, keep_going=True)
        errors = [_error(rows, index, result) for index, result in enumerate(found)]
        if not self._options.keep_going and any(errors):
            raise InputError(f"{next(filter(None, errors))}; --keep-going marks such lines and continues")
        fields = ("text", "score", "truncated", "unknown", "incomplete")
        columns = [[getattr(result, name) for result in found] for name in fields]
        for (name, kind), values in zip(RESULTS.items(), [*columns, errors], strict=True):
            rows = rows.append_column(name, pa.array(values, kind))
        return rows


def _error(rows: pa.Table, index: int, result: Translation) -> str | None:
    """Names the row by its file and line, not by its place in a batch."""
    if result.error is None:
        return None
    known = "file" in rows.column_names and "line" in rows.column_names
    name = f"{rows['file'][index].as_py()}, line {rows['line'][index].as_py()}" if known else "a row"
    return name + result.error.removeprefix(f"line {index + 1}")


def join_cluster(address: str, actors: int | None, gpu: bool) -> None:
    quiet: dict[str, Any] = {
        "include_dashboard": False,
        "logging_level": logging.ERROR,
        "log_to_driver": False,
    }
    ray.init(address, ignore_reinit_error=True, **quiet)
    resource = "GPU" if gpu else "CPU"
    if (available := int(ray.cluster_resources().get(resource, 0))) < (actors or 1):
        raise OptionError(f"{actors or 1} actors need as many {resource}s, and the cluster has {available}")


def write_results(results: ray.data.Dataset, folder: Path) -> None:
    """Writes Parquet files into a folder that appears whole or not at all."""
    with staged_folder(folder) as staging:
        try:
            results.write_parquet(str(staging), min_rows_per_file=_FILE_ROWS, ray_remote_args={"num_cpus": 0})
        except ray.exceptions.RayError as error:
            if ours := _OWN_ERROR.search(str(error)):  # Ray passes on a worker's error only as text
                raise S2SError(ours[1]) from None
            raise
