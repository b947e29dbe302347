"""Where a training stands, in one file that is replaced whole. Randomness follows from the step."""

from pathlib import Path

import msgspec
import torch

from s2s_export.model.run import STATE
from s2s_export.model.weights import load_tensors, save_tensors
from s2s_training.learner import Learner

Record = dict[str, float]


class Progress(msgspec.Struct):
    step: int = 0
    seconds: float = 0
    summed_loss: float = 0
    """Since the last validation, as is `tokens`."""
    tokens: int = 0
    history: list[Record] = []
    best: int = 0
    """The index in `history` of the weights that are kept."""


def save_checkpoint(folder: Path, learner: Learner, progress: Progress) -> None:
    encoded = torch.frombuffer(bytearray(msgspec.json.encode(progress)), dtype=torch.uint8)
    save_tensors(folder / STATE, learner.state() | {"progress": encoded})


def load_checkpoint(folder: Path, learner: Learner) -> Progress:
    if not (folder / STATE).exists():
        return Progress()
    tensors = load_tensors(folder / STATE)
    learner.restore(tensors)
    return msgspec.json.decode(tensors["progress"].numpy().tobytes(), type=Progress)
