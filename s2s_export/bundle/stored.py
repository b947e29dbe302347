"""What runs and bundles share on disk: a versioned JSON file, checksums, and no silent overwrite."""

import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import msgspec

from s2s_export.bundle.migrate import FORMAT_VERSION, migrate
from s2s_export.errors import BundleError, OptionError
from s2s_export.files import staged_folder, write_whole

RUN_FILE = "run.json"
_LFS_POINTER = b"version https://git-lfs."


class Checksum(msgspec.Struct, frozen=True):
    size: int
    crc32: int

    @classmethod
    def of(cls, content: bytes) -> Checksum:
        return cls(len(content), zlib.crc32(content))


class _Listing(Protocol):
    @property
    def files(self) -> dict[str, Checksum]: ...


class _Header(msgspec.Struct):
    format: str
    format_version: int


@dataclass(frozen=True)
class FolderFormat[T: _Listing]:
    """A kind of folder, known by one JSON file in it."""

    noun: str
    file: str
    content: type[T]
    unlisted: Callable[[Path], Iterable[Path]]
    """This finds the files that we write into such a folder without listing them."""

    def read(self, folder: Path) -> T:
        path = folder / self.file
        if not path.is_file():
            cause = f"it has no {self.file}" if folder.is_dir() else "there is no such folder"
            raise BundleError(f"{folder} is not a {self.noun}: {cause}")
        try:
            text = path.read_bytes()
            _refuse_lfs_pointer(path)
            header = msgspec.json.decode(text, type=_Header)
            if header.format_version > FORMAT_VERSION:
                raise BundleError(
                    f"{folder} has {self.noun} format {header.format_version}, and this release reads up to "
                    f"{FORMAT_VERSION}: upgrade s2s-export"
                )
            fields = msgspec.json.decode(text)
            content = msgspec.convert(migrate(fields, header.format_version), self.content)
        except (OSError, ValueError, RecursionError, KeyError, TypeError, msgspec.DecodeError) as error:
            raise BundleError(f"{path} is broken: {error}") from error
        # Caches and volumes link every file into one other folder, which then counts as this one.
        homes = {folder.resolve(), path.resolve().parent}
        for name, checksum in content.files.items():
            _check_listed(folder, name, checksum, homes)
        if fields.pop("crc32", None) not in (None, _crc32_of(fields)):
            raise BundleError(f"{path} was altered: if that was on purpose, remove its last field, crc32")
        return content

    def stored_fields(self, folder: Path) -> dict[str, Any]:
        """Returns the content as its own release wrote it, without migration or later defaults."""
        fields = msgspec.json.decode((folder / self.file).read_bytes(), type=dict[str, Any])
        return {
            key: value for key, value in fields.items() if key not in ("format", "format_version", "crc32")
        }

    def write(self, folder: Path, content: T) -> None:
        fields = {"format": f"s2s-{self.noun}", "format_version": FORMAT_VERSION} | msgspec.to_builtins(
            content
        )
        text = msgspec.json.encode(fields | {"crc32": _crc32_of(fields)})
        write_whole(folder / self.file, msgspec.json.format(text) + b"\n")

    def is_in(self, folder: Path) -> bool:
        try:
            header = msgspec.json.decode((folder / self.file).read_bytes(), type=_Header)
        except OSError, ValueError, msgspec.DecodeError:
            return False
        return header.format == f"s2s-{self.noun}"

    def staged(self, folder: Path) -> AbstractContextManager[Path]:
        """Yields an empty folder, whose files will replace only those that we wrote into `folder`."""
        return staged_folder(folder, self._own_files)

    def _own_files(self, folder: Path) -> list[Path]:
        if not self.is_in(folder):
            return []
        listed = {self.file, *self.stored_fields(folder).get("files", ())}
        return [*(path for path in folder.iterdir() if path.name in listed), *self.unlisted(folder)]

    def check_free(self, folder: Path, overwrite: bool, keeping: Path | None = None) -> None:
        """Even `overwrite` replaces nothing but a folder of this kind, and never one that holds `keeping`."""
        if keeping is not None and keeping.resolve().is_relative_to(folder.resolve()):
            raise OptionError(
                f"the {self.noun} {folder} would replace or hold {keeping}: name another folder"
            )
        # Neither of these can be swapped whole.
        if os.path.ismount(folder) or Path.cwd().is_relative_to(folder.resolve()):
            raise OptionError(
                f"{folder} is a mount point or holds the working directory: name a folder inside it"
            )
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            return
        if not self.is_in(folder):
            raise OptionError(f"{folder} exists and is not a {self.noun}: name a new or empty folder")
        if not overwrite:
            raise OptionError(
                f"{folder} already holds a {self.noun}: name another folder, or pass --overwrite"
            )


class Folder(os.PathLike[str]):
    """A run or a bundle, which can be passed wherever a path can."""

    folder: Path
    warnings: Sequence[str] = ()
    """The API call that made it would have warned of these."""

    def __fspath__(self) -> str:
        return str(self.folder)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


def checksums_of(folder: Path) -> dict[str, Checksum]:
    return {path.name: Checksum.of(path.read_bytes()) for path in sorted(folder.iterdir())}


def checked_bytes(folder: Path, name: str, checksums: dict[str, Checksum]) -> bytes:
    """Returns the content of a listed file, after checking its checksum."""
    path = folder / name
    if name not in checksums:
        raise BundleError(f"{folder} is broken: {name} is not one of its files")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BundleError(f"cannot read {path}: {error.strerror}") from error
    if Checksum.of(content) != checksums[name]:
        raise BundleError(f"{path} is broken: its checksum differs from the one recorded")
    return content


def checked_path(folder: Path, name: str, checksums: dict[str, Checksum]) -> Path:
    checked_bytes(folder, name, checksums)
    return folder / name


def _check_listed(folder: Path, name: str, checksum: Checksum, homes: set[Path]) -> None:
    """Checks all that can be known without reading the file."""
    path = folder / name
    if not re.fullmatch(r"\w[\w.-]*", name) or path.resolve().parent not in homes:
        raise BundleError(f"{folder} is broken: the path {name!r} leaves its folder")
    if not path.is_file():
        raise BundleError(f"{path} is missing")
    if (size := path.stat().st_size) != checksum.size:
        _refuse_lfs_pointer(path)
        raise BundleError(f"{path} is broken: it has {size:,} bytes and should have {checksum.size:,}")


def _crc32_of(fields: dict[str, Any]) -> int:
    """Covers only the values, so that spacing and line ends do not count."""
    return zlib.crc32(json.dumps(msgspec.json.decode(msgspec.json.encode(fields)), sort_keys=True).encode())


def _refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise BundleError(f"{path} is a Git LFS pointer, not the file: run git lfs pull")
