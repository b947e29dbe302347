"""An opened bundle."""

import os
from pathlib import Path
from typing import NamedTuple

from s2s_export.bundle.manifest import BUNDLE_FORMAT, INT8_WEIGHTS, WEIGHTS, Format
from s2s_export.bundle.stored import checked_bytes, checked_path
from s2s_export.text.tokenizers import load_tokenizer


def shipped_bundle() -> Path:
    package = Path(__file__).parent.parent
    in_wheel = package / "shipped"
    return in_wheel if in_wheel.is_dir() else package.parent / "exported" / "de-en"


class StoredGraph(NamedTuple):
    """An ONNX file, with the file of weights that it points into."""

    name: str
    content: bytes
    weights_name: str
    weights: bytes


class Bundle:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = shipped_bundle() if folder is None else Path(folder)
        self.manifest = BUNDLE_FORMAT.read(self.folder)
        self.spec = self.manifest.spec
        self._contents: dict[str, bytes] = {}
        self.source = load_tokenizer(self.spec.source, "source", self.read)
        self.target = load_tokenizer(self.spec.target, "target", self.read)

    def read(self, name: str) -> bytes:
        """A checked file, which then stays in memory."""
        if name not in self._contents:
            self._contents[name] = checked_bytes(self.folder, name, self.manifest.files)
        return self._contents[name]

    def graph(self, name: str) -> StoredGraph:
        weights = INT8_WEIGHTS if ".int8." in name else WEIGHTS
        return StoredGraph(name, self.read(name), weights, self.read(weights))

    def preload(self, backend: Format, exact: bool) -> None:
        """Reads all that a backend may open later, when the folder may have been replaced or removed."""
        for name in self.manifest.files:
            if name.endswith(".pt") == (backend == "torchscript") and not (exact and ".int8." in name):
                self.read(name)

    def unload(self) -> None:
        self._contents = {}

    def path(self, name: str) -> Path:
        return checked_path(self.folder, name, self.manifest.files)

    def all_paths(self) -> list[Path]:
        return [self.folder / name for name in (BUNDLE_FORMAT.file, *self.manifest.files)]

    def check_all_files(self) -> None:
        for name in self.manifest.files:
            self.path(name)
