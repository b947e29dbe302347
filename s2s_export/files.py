"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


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
def staged_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder that replaces `path` once the block has ended well."""
    path = path.resolve()
    staging = _hidden_sibling(path, "partial")
    staging.mkdir()
    try:
        yield staging
        for file in staging.iterdir():  # or a power cut could leave the new name on empty files
            if file.is_file():
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
        previous = _hidden_sibling(path, "previous")
        try:
            if path.exists():
                path.rename(previous)
            staging.rename(path)
        finally:
            if previous.exists() and not path.exists():
                previous.rename(path)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
