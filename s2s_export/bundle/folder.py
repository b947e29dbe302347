"""An opened bundle."""

import os
from pathlib import Path

from s2s_export.bundle.manifest import BUNDLE_FORMAT
from s2s_export.bundle.stored import checked_path
from s2s_export.text.tokenizers import load_tokenizer


def shipped_bundle() -> Path:
    package = Path(__file__).parent.parent
    in_wheel = package / "shipped"
    return in_wheel if in_wheel.is_dir() else package.parent / "exported" / "de-en"


class Bundle:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = shipped_bundle() if folder is None else Path(folder)
        self.manifest = BUNDLE_FORMAT.read(self.folder)
        self.spec = self.manifest.spec
        self.source = load_tokenizer(self.spec.source, "source", self._read)
        self.target = load_tokenizer(self.spec.target, "target", self._read)

    def path(self, name: str) -> Path:
        """Each file is checked when it is asked for, so a start pays only for what it uses."""
        return checked_path(self.folder, name, self.manifest.files)

    def all_paths(self) -> list[Path]:
        return [self.folder / name for name in (BUNDLE_FORMAT.file, *self.manifest.files)]

    def check_all_files(self) -> None:
        for name in self.manifest.files:
            self.path(name)

    def _read(self, name: str) -> bytes:
        return self.path(name).read_bytes()
