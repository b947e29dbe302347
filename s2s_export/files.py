"""Files and folders that appear whole or not at all."""

import logging
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

log = logging.getLogger(__name__)

type StrPath = str | os.PathLike[str]


def _hidden_sibling(path: Path, purpose: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.{purpose}")


@contextmanager
def staged_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a stream whose bytes replace `path` once the block has ended well."""
    if path.exists() and not path.is_file():  # a pipe or a device must be written to, not replaced
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    staging = _hidden_sibling(path, "partial")
    try:
        with staging.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, staging)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with staged_file(path) as stream:
        stream.write(content)


@contextmanager
def staged_folder(path: Path, replaced: Callable[[Path], Iterable[Path]] = lambda _: ()) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `path` once the block has ended well.

    Of what `path` holds by then, only the files that `replaced` finds in it go. The rest stays.
    """
    path = path.resolve()
    staging = _hidden_sibling(path, "partial")
    staging.mkdir()
    try:
        yield staging
        for file in staging.iterdir():  # or a power cut could leave the new name on empty files
            if file.is_file():
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
        if path.exists():
            _swap(staging, path, [file.relative_to(path) for file in replaced(path)])
        else:
            staging.rename(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _swap(staging: Path, path: Path, replaced: list[Path]) -> None:
    """The old folder's other files never enter `staging`, which is deleted after a failure."""
    previous = _hidden_sibling(path, "previous")
    shutil.copymode(path, staging)
    try:
        path.rename(previous)
        staging.rename(path)
    finally:
        if not staging.exists():
            _move_the_rest(previous, path, replaced)
        elif not path.exists():
            previous.rename(path)


def _move_the_rest(previous: Path, path: Path, replaced: list[Path]) -> None:
    for file in replaced:
        (previous / file).unlink(missing_ok=True)
    for subfolder in {file.parent for file in replaced} - {Path()}:
        with suppress(OSError):  # it holds other files too
            (previous / subfolder).rmdir()
    for entry in sorted(previous.iterdir(), key=lambda entry: os.path.lexists(path / entry.name)):
        names = (entry.name + ".old" * times for times in count())
        name = next(name for name in names if not os.path.lexists(path / name))
        if name != entry.name:
            log.warning("Kept your %s as %s, since a new file has its name.", path / entry.name, name)
        entry.rename(path / name)
    previous.rmdir()
