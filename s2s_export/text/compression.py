"""Compressed files, known by their names."""

import importlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from s2s_export.errors import InputError

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd"}


class Content(NamedTuple):
    stream: BufferedIOBase
    suffix: str
    """The suffix is lowercase and ignores compression: it is .csv for pairs.csv.gz."""


def content_suffix(path: Path) -> str:
    """Returns the suffix as far as the name shows it. The member of a .zip may have another."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in (*_CODECS, ".zip") else suffix


@contextmanager
def open_content(path: Path) -> Iterator[Content]:
    """A failure to read within the block becomes an InputError too."""
    errors: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error)
    try:
        if content_suffix(path) in (".tar", ".tgz"):
            raise InputError(f"{path} is an archive of files: unpack it, and name one of them")
        if path.suffix.lower() == ".zip":
            import zipfile

            errors += (zipfile.BadZipFile, RuntimeError)  # the last for a password or an unknown method
            with zipfile.ZipFile(path) as archive:
                member = _only_file(path, archive.namelist())
                with archive.open(member) as stream:
                    assert isinstance(stream, BufferedIOBase)
                    yield Content(stream, PurePosixPath(member).suffix.lower())
            return
        if codec := _codec(path):
            errors += tuple(
                getattr(codec, name) for name in ("LZMAError", "ZstdError") if hasattr(codec, name)
            )
        with codec.open(path) if codec else path.open("rb") as stream:
            yield Content(stream, content_suffix(path))
    except errors as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def compressing(stream: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    """Writes to `stream` in the compression that `path` names, if it names one."""
    if path.suffix.lower() == ".zip":
        import zipfile

        with (
            zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield member
    elif path.suffix.lower() == ".gz":  # it would record the name of the stream, which may be a temporary one
        with _codec(path).GzipFile(path.name, "wb", fileobj=stream) as compressed:
            yield compressed
    elif codec := _codec(path):
        with codec.open(stream, "wb") as compressed:
            yield compressed
    else:
        yield stream


def _codec(path: Path) -> Any:
    name = _CODECS.get(path.suffix.lower())
    return name and importlib.import_module(f"compression.{name}")


def _only_file(path: Path, members: list[str]) -> str:
    """Returns the archive's one file, ignoring the hidden files that macOS adds."""
    files = [name for name in members if not (name.endswith("/") or PurePosixPath(name).name.startswith("."))]
    if len(files) != 1:
        raise InputError(
            f"{path} holds {len(files)} files, and must hold one: unpack it, and name one of them"
        )
    return files[0]
