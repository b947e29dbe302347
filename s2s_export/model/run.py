"""A run: the folder that training writes and export reads. docs/training.md lists its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.bundle.spec import ModelSpec
from s2s_export.bundle.stored import Checksum, FolderFormat, checked_bytes, checked_path
from s2s_export.errors import BundleError
from s2s_export.model.config import ModelConfig
from s2s_export.model.graphs import eager_backend
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.model.weights import load_tensors
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.text.pairs import References
from s2s_export.text.tokenizers import Tokenizer, load_tokenizer

LEXICON = "lexicon.safetensors"
VALIDATION = "validation.json"
TRAINED_SOURCES = "sources.safetensors"
STATE, LOCK = "state.safetensors", ".lock"
METRICS, CURVES, TENSORBOARD = "metrics.jsonl", "curves.png", "tensorboard"
MOST_VALIDATION_LINES = 2000


class RunRecord(msgspec.Struct, frozen=True):
    spec: ModelSpec
    files: dict[str, Checksum]
    """The files that no longer change. The weights join them when the run has finished."""
    recipe: dict[str, Any] = {}
    fingerprint: str = ""
    """Of the recipe and the data: only the same training may resume the run."""
    finished: bool = False


def _changing_files(folder: Path) -> list[Path]:
    patterns = WEIGHTS, STATE, LOCK, METRICS, CURVES, f"{TENSORBOARD}/events.out.tfevents.*", ".*.partial"
    return [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


RUN_FORMAT = FolderFormat("run", "run.json", 1, RunRecord, _changing_files)


@dataclass
class Run:
    folder: Path
    record: RunRecord
    source: Tokenizer
    target: Tokenizer

    @classmethod
    def open(cls, folder: Path) -> Run:
        record = RUN_FORMAT.read(folder)

        def read(name: str) -> bytes:
            return checked_bytes(folder, name, record.files)

        source = load_tokenizer(record.spec.source, "source", read)
        return cls(folder, record, source, load_tokenizer(record.spec.target, "target", read))

    @property
    def spec(self) -> ModelSpec:
        return self.record.spec

    def path(self, name: str) -> Path | None:
        """A checked file, or None if this run was made without it."""
        return checked_path(self.folder, name, self.record.files) if name in self.record.files else None

    def validation(self) -> References:
        path = self.path(VALIDATION)
        return {} if path is None else msgspec.json.decode(path.read_bytes(), type=References)

    def new_model(self) -> Seq2Seq:
        try:
            config = msgspec.convert(self.spec.architecture, ModelConfig)
        except msgspec.ValidationError as error:
            raise BundleError(f"{self.folder} has a model that this release cannot build: {error}") from error
        return Seq2Seq(config, len(self.source), len(self.target))

    def best_model(self) -> Seq2Seq:
        path = self.path(WEIGHTS) or self.folder / WEIGHTS
        if not path.exists():
            raise BundleError(f"{self.folder} has no weights yet: repeat its s2s train command to go on")
        model = self.new_model()
        try:
            model.load_state_dict(load_tensors(path))
        except RuntimeError as error:
            raise BundleError(f"{path} does not fit the model in {RUN_FORMAT.file}") from error
        return model.eval()

    def pipeline(self, model: Seq2Seq) -> Pipeline:
        return Pipeline(self, eager_backend(model, self.spec.banned_ids))


def with_checksums(record: RunRecord, folder: Path, *names: str) -> RunRecord:
    files = record.files | {name: Checksum.of((folder / name).read_bytes()) for name in names}
    return msgspec.structs.replace(record, files=files)


def save_validation(folder: Path, references: References) -> None:
    (folder / VALIDATION).write_bytes(msgspec.json.encode(validation_sample(references)))


def validation_sample(references: References) -> References:
    return dict(spread(list(references.items()), MOST_VALIDATION_LINES))


def spread[T](items: list[T], most: int) -> list[T]:
    """An even sample, since a corpus may be sorted."""
    return items[:: max(1, -(-len(items) // most))]
