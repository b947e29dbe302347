"""Where results go, and in what form."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

import click
import msgspec

from s2s_export.bundle.folder import Bundle
from s2s_export.errors import OptionError
from s2s_export.files import staged_file
from s2s_export.runtime.translation import Translation
from s2s_export.text.compression import compressing, content_suffix
from s2s_export.text.formats import NOT_PLAIN_TEXT


@contextmanager
def open_output(
    path: Path | None, inputs: Iterable[Path | BinaryIO | None], bundle: Bundle
) -> Iterator[IO[bytes]]:
    """`path`, whole or not at all, or else standard output. Neither may be something that is being read."""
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


def _identity(file: Path | BinaryIO | None) -> tuple[int, int] | None:
    """Of a regular file, under whatever name or link."""
    if file is not None:
        with suppress(OSError):
            found = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
            return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
    return None


def as_json(source: str, best: Translation) -> bytes:
    def fields(translation: Translation) -> dict[str, Any]:
        values = {
            name: getattr(translation, name) for name in translation.__slots__ if name != "alternatives"
        }
        return {name: value for name, value in values.items() if value is not None}

    hypotheses = [fields(translation) for translation in (best, *best.alternatives)]
    return (
        msgspec.json.encode({"source": source.encode(errors="replace").decode(), "hypotheses": hypotheses})
        + b"\n"
    )


def report_errors(translations: Iterable[Translation]) -> None:
    for translation in translations:
        if translation.error:
            click.echo(f"s2s: skipped, as {translation.error}", err=True)


def report_truncated(count: int, total: int) -> None:
    if count:
        click.echo(
            f"s2s: {count:d} of {total} outputs were cut at their length cap; see --max-length", err=True
        )
