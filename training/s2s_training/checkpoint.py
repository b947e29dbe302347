"""Where a training stands, in one file that is replaced whole. Randomness follows from the step."""

from pathlib import Path

import msgspec
import torch

from s2s_export.run.folder import CHECKPOINT
from s2s_export.run.tensors import load_tensors, save_tensors
from s2s_training.learner import Learner

Record = dict[str, float]


class Progress(msgspec.Struct):
    step: int = 0
    seconds: float = 0
    summed_loss: float = 0
    """This and `tokens` count from the last validation."""
    tokens: int = 0
    history: list[Record] = []
    best: int = 0
    """This is the index in `history` of the weights that are kept."""


def save_checkpoint(folder: Path, learner: Learner, progress: Progress) -> None:
    encoded = torch.frombuffer(bytearray(msgspec.json.encode(progress)), dtype=torch.uint8)
    save_tensors(folder / CHECKPOINT, learner.state() | {"progress": encoded})


def load_checkpoint(folder: Path, learner: Learner) -> Progress:
    if not (folder / CHECKPOINT).exists():
        return Progress()
    tensors = load_tensors(folder / CHECKPOINT)
    learner.restore(tensors)
    return msgspec.json.decode(tensors["progress"].numpy().tobytes(), type=Progress)
