"""A run's metrics, as JSON Lines, TensorBoard events and a picture."""

from pathlib import Path

import msgspec
from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter

from s2s_export.files import staged_file, write_whole
from s2s_export.run.folder import CURVES, HISTORY, TENSORBOARD
from s2s_training.checkpoint import Record

_LOSSES = {"train_loss": "training", "loss": "validation", "free_loss": "validation, teacher forcing off"}


def write_metrics(folder: Path, history: list[Record]) -> None:
    """Rewrites the whole history, so that a resumed run has no line twice."""
    write_whole(folder / HISTORY, msgspec.json.Encoder().encode_lines(history))
    step = int(history[-1]["step"])
    with SummaryWriter(str(folder / TENSORBOARD), purge_step=step, filename_suffix=f".{step}") as writer:
        for name, value in history[-1].items():
            writer.add_scalar(name, value, step)


def draw_curves(folder: Path, history: list[Record], metric: str) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, quality = figure.subplots(1, 2)
    epochs = [record["epoch"] for record in history]
    for name, label in _LOSSES.items():
        if name in history[0]:
            losses.plot(epochs, [record[name] for record in history], marker=".", label=label)
    losses.set(xlabel="epoch", ylabel="loss for each token")
    losses.legend()
    quality.plot(epochs, [record[metric] for record in history], marker=".")
    quality.set(xlabel="epoch", ylabel=f"validation {metric}, greedy")
    with staged_file(folder / CURVES) as stream:
        figure.savefig(stream, format="png")


def describe(scores: Record) -> str:
    return ", ".join(
        f"{name} {value:.{3 if name.endswith('loss') else 2}f}" for name, value in scores.items()
    )
