"""Writes results to a file or to standard output, and messages to standard error."""

import os
import stat
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import click
import msgspec

from s2s_export.bundle.folder import Bundle
from s2s_export.errors import OptionError
from s2s_export.files import staged_file
from s2s_export.runtime.translation import Translation
from s2s_export.text.compression import compressing, content_suffix
from s2s_export.text.formats import NOT_PLAIN_TEXT

TROUBLES = {
    "unknown": "have characters or words that the model never saw",
    "incomplete": "may have lost some of their content",
}


@contextmanager
def open_output(path: Path | None, inputs: Iterable[Any], bundle: Bundle) -> Iterator[IO[bytes]]:
    """Yields a stream for `path`, which appears whole or not at all, or else standard output."""
    if path and (suffix := content_suffix(path)) in NOT_PLAIN_TEXT:
        raise OptionError(
            f"the output is text or JSON Lines, so {path} would not be a {suffix} file: rename it"
        )
    identity = _identity(path or sys.stdout.buffer)
    if identity and identity in map(_identity, [*inputs, *bundle.all_paths()]):
        name = path or "standard output"
        raise OptionError(f"{name} is also an input, which would be lost: name another output")
    # A path such as /dev/stdout must be written to, not replaced.
    if path is None or (identity and identity == _identity(sys.stdout.buffer)):
        yield sys.stdout.buffer
    else:
        with staged_file(path) as stream, compressing(stream, path) as compressed:
            yield compressed


def _identity(file: Any) -> tuple[int, int] | None:
    """Identifies a regular file, given any path to it or a stream that is open on it."""
    if file is not None:
        with suppress(OSError):
            found = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
            return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
    return None


def as_json(source: str, best: Translation) -> bytes:
    def fields(translation: Translation) -> dict[str, Any]:
        values = {name: getattr(translation, name) for name in translation.__slots__}
        return {name: value for name, value in values.items() if value is not None and name != "alternatives"}

    hypotheses = [fields(translation) for translation in (best, *best.alternatives)]
    return (
        msgspec.json.encode({"source": source.encode(errors="replace").decode(), "hypotheses": hypotheses})
        + b"\n"
    )


def warn(message: str) -> None:
    click.echo(f"s2s: {message}", err=True)


def report_error(translation: Translation) -> None:
    if translation.error:
        warn(f"skipped, because {translation.error}")


def report_truncated(count: int, total: int) -> None:
    if count:
        warn(f"{count:d} of {total} outputs were cut at their length cap; see --max-length")


class Tally:
    """Counts the lines that a user should hear about."""

    def __init__(self) -> None:
        self._lines = self._truncated = 0
        self._first: dict[str, str] = {}
        self._counts = Counter[str]()

    def add(self, translation: Translation) -> None:
        report_error(translation)
        self._lines += 1
        self._truncated += translation.truncated
        if translation.unknown:
            self._note(TROUBLES["unknown"], f"{translation.unknown[0][:40]!r} in line {self._lines}")
        if translation.incomplete:
            self._note(TROUBLES["incomplete"], f"line {self._lines}")

    def report(self) -> None:
        report_truncated(self._truncated, self._lines)
        for trouble, count in self._counts.items():
            warn(f"{count} of {self._lines} lines {trouble}, such as {self._first[trouble]}")

    def _note(self, trouble: str, example: str) -> None:
        self._counts[trouble] += 1
        self._first.setdefault(trouble, example)


def is_first_process() -> bool:
    """Under torchrun, only the first process prints and exports."""
    return os.environ.get("RANK", "0") == "0"
