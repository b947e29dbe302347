"""A run: the folder that training writes and export reads. docs/training.md lists its files."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch

from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.bundle.spec import ModelSpec
from s2s_export.bundle.stored import RUN_FILE, Checksum, Folder, FolderFormat, checked_bytes, checked_path
from s2s_export.bundle.text_files import load_text_files
from s2s_export.errors import BundleError
from s2s_export.evaluation.metrics import translate_and_score
from s2s_export.files import StrPath
from s2s_export.model.config import ModelConfig
from s2s_export.model.graphs import graph_modules
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.run.tensors import load_tensors
from s2s_export.runtime.backends.protocol import token_counts
from s2s_export.runtime.backends.pytorch import TorchBackend
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.text.lines import spread
from s2s_export.text.pairs import References
from s2s_export.text.tokenizers import Tokenizer
from s2s_export.text.word_list import WordLists

LEXICON = "lexicon.safetensors"
VALIDATION = "validation.json"
TRAINED_SOURCES = "sources.safetensors"
CHECKPOINT, LOCK = "state.safetensors", ".lock"
HISTORY, CURVES, TENSORBOARD = "metrics.jsonl", "curves.png", "tensorboard"
MAX_VALIDATION_LINES = 2000
_MAX_CHRF_LOST = 1.0  # another CPU's rounding, or other sentence boundaries, can change a few lines


class RunRecord(msgspec.Struct, frozen=True):
    spec: ModelSpec
    files: dict[str, Checksum]
    """These files no longer change. The weights join them when the run has finished."""
    recipe: dict[str, Any] = {}
    fingerprint: str = ""
    """This is a hash of the recipe and the data, so that only the same training resumes the run."""
    finished: bool = False


def _changing_files(folder: Path) -> list[Path]:
    patterns = (
        WEIGHTS,
        CHECKPOINT,
        LOCK,
        HISTORY,
        CURVES,
        f"{TENSORBOARD}/events.out.tfevents.*",
        ".*.partial",
    )
    return [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


RUN_FORMAT = FolderFormat("run", RUN_FILE, RunRecord, _changing_files)


@dataclass(repr=False)
class Run(Folder):
    folder: Path
    record: RunRecord
    source: Tokenizer
    target: Tokenizer
    words: WordLists | None

    @classmethod
    def open(cls, path: StrPath) -> Run:
        record = RUN_FORMAT.read(folder := Path(path))
        read = partial(checked_bytes, folder, checksums=record.files)
        return cls(folder, record, *load_text_files(record.spec, read))

    @property
    def spec(self) -> ModelSpec:
        return self.record.spec

    def path(self, name: str) -> Path | None:
        """Returns the path of a checked file, or None if this run was made without it."""
        return checked_path(self.folder, name, self.record.files) if name in self.record.files else None

    def validation(self) -> References:
        path = self.path(VALIDATION)
        return {} if path is None else msgspec.json.decode(path.read_bytes(), type=References)

    def lexicon(self) -> dict[str, torch.Tensor]:
        return load_tensors(path) if (path := self.path(LEXICON)) else {}

    def new_model(self) -> Seq2Seq:
        try:
            config = msgspec.convert(self.spec.architecture, ModelConfig)
        except msgspec.ValidationError as error:
            raise BundleError(f"{self.folder} has a model that this release cannot build: {error}") from error
        return Seq2Seq(config, len(self.source), len(self.target))

    def best_model(self) -> Seq2Seq:
        path = self.path(WEIGHTS) or self.folder / WEIGHTS
        if not path.exists():
            raise BundleError(f"{self.folder} has no weights yet: repeat its s2s train command to resume")
        model = self.new_model()
        try:
            model.load_state_dict(load_tensors(path))
        except RuntimeError as error:
            raise BundleError(f"{path} does not fit the model in {RUN_FORMAT.file}") from error
        return model.eval()

    def checked_model(self) -> Seq2Seq:
        """Returns `best_model`. Weights without a checksum must reach the score that training recorded."""
        model, recorded = self.best_model(), self.spec.provenance.scores.get("validation")
        # An imported run has no recipe, and its scores are from other lines.
        if WEIGHTS not in self.record.files and self.record.recipe and recorded:
            found = translate_and_score(self.pipeline(model), self.validation()).figure("chrf")
            if not found >= recorded["chrf"] - _MAX_CHRF_LOST:
                raise BundleError(
                    f"{self.folder / WEIGHTS} is broken: it scores chrF {found:.1f} on its validation lines, "
                    f"where training recorded {recorded['chrf']:.1f}"
                )
        return model

    def pipeline(self, model: Seq2Seq) -> Pipeline:
        return Pipeline(self, TorchBackend(*graph_modules(model, self.spec.banned_ids), token_counts(self)))


def with_checksums(record: RunRecord, folder: Path, *names: str) -> RunRecord:
    files = record.files | {name: Checksum.of((folder / name).read_bytes()) for name in names}
    return msgspec.structs.replace(record, files=files)


def save_validation(folder: Path, references: References) -> None:
    sample = dict(spread(list(references.items()), MAX_VALIDATION_LINES))
    (folder / VALIDATION).write_bytes(msgspec.json.encode(sample))
