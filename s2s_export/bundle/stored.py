"""What runs and bundles share on disk: a versioned JSON file, checksums, and no silent overwrite."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from s2s_export.errors import BundleError, OptionError
from s2s_export.files import write_whole

T = TypeVar("T", bound=msgspec.Struct)


class _Header(msgspec.Struct):
    format: str
    format_version: int


@dataclass(frozen=True)
class FolderFormat(Generic[T]):
    """A kind of folder, known by one JSON file in it."""

    noun: str
    file: str
    version: int
    content: type[T]

    def read(self, folder: Path) -> T:
        path = folder / self.file
        if not path.is_file():
            cause = f"it has no {self.file}" if folder.is_dir() else "there is no such folder"
            raise BundleError(f"{folder} is not a {self.noun}: {cause}")
        try:
            text = path.read_bytes()
            version = msgspec.json.decode(text, type=_Header).format_version
            if version > self.version:
                raise BundleError(
                    f"{folder} has {self.noun} format {version}, and this release reads up to "
                    f"{self.version}: upgrade s2s-export"
                )
            return msgspec.json.decode(text, type=self.content)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise BundleError(f"{path} is broken: {error}") from error

    def write(self, folder: Path, content: T) -> None:
        fields = {"format": f"s2s-{self.noun}", "format_version": self.version} | msgspec.to_builtins(content)
        write_whole(folder / self.file, msgspec.json.format(msgspec.json.encode(fields)) + b"\n")

    def is_in(self, folder: Path) -> bool:
        try:
            header = msgspec.json.decode((folder / self.file).read_bytes(), type=_Header)
        except (OSError, ValueError, msgspec.DecodeError):
            return False
        return header.format == f"s2s-{self.noun}"

    def check_free(self, folder: Path, overwrite: bool, keeping: Path | None = None) -> None:
        """Even `overwrite` replaces nothing but a folder of this kind, and never one that holds `keeping`."""
        if keeping is not None and keeping.resolve().is_relative_to(folder.resolve()):
            raise OptionError(f"the {self.noun} {folder} would replace {keeping}: name another folder")
        if os.path.ismount(folder) or Path.cwd().is_relative_to(
            folder.resolve()
        ):  # neither can be swapped whole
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


class Checksum(msgspec.Struct, frozen=True):
    size: int
    crc32: int

    @classmethod
    def of(cls, path: Path) -> "Checksum":
        crc32 = 0
        with path.open("rb") as stream:
            while block := stream.read(1 << 18):
                crc32 = zlib.crc32(block, crc32)
            return cls(stream.tell(), crc32)


def checksums_of(folder: Path) -> dict[str, Checksum]:
    return {path.name: Checksum.of(path) for path in sorted(folder.iterdir())}


def checked_path(folder: Path, name: str, checksums: dict[str, Checksum]) -> Path:
    """The path of a listed file, once it is known to be as it was written."""
    path = folder / name
    if name not in checksums or Path(name).name != name:
        raise BundleError(f"{folder} is broken: {name} is not one of its files")
    if not path.is_file():
        raise BundleError(f"{path} is missing")
    found, listed = Checksum.of(path), checksums[name]
    if found.size != listed.size:
        raise BundleError(f"{path} is broken: it has {found.size:,} bytes and should have {listed.size:,}")
    if found != listed:
        raise BundleError(f"{path} is broken: its checksum differs from the one recorded")
    return path
