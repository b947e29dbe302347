"""An opened bundle."""

from pathlib import Path
from typing import NamedTuple

from s2s_export.bundle.contract import Graph
from s2s_export.bundle.manifest import BUNDLE_FORMAT
from s2s_export.bundle.stored import Folder, checked_bytes, checked_path
from s2s_export.bundle.text_files import load_text_files
from s2s_export.files import StrPath


def shipped_bundle() -> Path:
    package = Path(__file__).parent.parent
    in_wheel = package / "shipped"
    return in_wheel if in_wheel.is_dir() else package.parent / "exported" / "de-en"


class LoadedGraph(NamedTuple):
    """A row of the table, with the content of its graph file and its weights file."""

    row: Graph
    content: bytes
    weights: bytes


class Bundle(Folder):
    def __init__(self, folder: StrPath | None = None) -> None:
        self.folder = shipped_bundle() if folder is None else Path(folder)
        self.manifest = BUNDLE_FORMAT.read(self.folder)
        self.spec = self.manifest.spec
        self._contents: dict[str, bytes] = {}
        self.source, self.target, self.words = load_text_files(self.spec, self.read)

    def read(self, name: str) -> bytes:
        """Returns a file's checked content, and keeps it in memory."""
        if name not in self._contents:
            self._contents[name] = checked_bytes(self.folder, name, self.manifest.files)
        return self._contents[name]

    def load(self, graph: Graph) -> LoadedGraph:
        return LoadedGraph(graph, self.read(graph.file), self.read(graph.weights) if graph.weights else b"")

    def unload(self) -> None:
        self._contents = {}

    def path(self, name: str) -> Path:
        return checked_path(self.folder, name, self.manifest.files)

    def all_paths(self) -> list[Path]:
        return [self.folder / name for name in (BUNDLE_FORMAT.file, *self.manifest.files)]

    def check_all_files(self) -> None:
        for name in self.manifest.files:
            self.path(name)
