"""JoeyNMT and OpenNMT-py as peers and as oracles, on the weights that we imported from them."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pipe import Pipe
from timing import row, table

from s2s_export import DecodeOptions, Translator
from s2s_export.bundle.spec import LengthCap
from s2s_export.runtime.backends.devices import usable_cores

ENVIRONMENT = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1", "PYTHONWARNINGS": "ignore"}
"""OpenNMT-py opens its own checkpoints only with unrestricted pickle: give it none but your own."""


class Toolkit(Pipe):
    def __init__(self, python: Path, model: Path, folder: Path | None = None) -> None:
        """`folder` is where the model was trained, as the paths in its settings start there."""
        self.name = "JoeyNMT" if Path(folder or ".", model).is_dir() else "OpenNMT-py"
        super().__init__(python, "toolkit_worker.py", model, cwd=folder, env=ENVIRONMENT)

    def ask(self, lines: list[str], cap: LengthCap, **settings: int) -> list[dict]:
        return self.request(lines=lines, length_cap=[cap.ratio, cap.slack], **settings)

    def settings(
        self, cap: LengthCap, beam: int, single: bool
    ) -> dict[str, Callable[[list[str]], list[str]]]:
        def translate(batch: int, threads: int, lines: list[str]) -> list[str]:
            return [found["text"] for found in self.ask(lines, cap, beam=beam, batch=batch, threads=threads)]

        cores = usable_cores()
        choices = [(1, 1), (1, cores)] if single else [(batch, cores) for batch in (32, 64, 128, 256, 512)]
        return {
            f"{self.name}: {threads} threads, batch {batch}": partial(translate, batch, threads)
            for batch, threads in choices
        }


def parity(toolkit: Toolkit, exact: Translator, lines: list[str], cap: int = 60) -> None:
    expected, sources = toolkit.ask(lines, LengthCap(0, cap), scored=True), exact.pipeline.encode(lines)
    found = [best for best, *_ in exact.pipeline.decode(sources, DecodeOptions(beam_size=1, max_length=cap))]
    alike, largest = 0, 0.0
    for ours, theirs in zip(found, expected, strict=True):
        alike += ours.ids == theirs["ids"]
        # Up to and with the first tokens that differ, which only a tie leaves close.
        for our_id, their_id, our_value, their_value in zip(
            ours.ids, theirs["ids"], ours.log_probs, theirs["log_probs"], strict=False
        ):
            largest = max(largest, abs(our_value - their_value))
            if our_id != their_id:
                break
    columns = "lines", "same source ids", "same output ids", "largest log-probability difference"
    table(f"Exact ONNX against {toolkit.name}, greedy", *columns)
    row(
        len(lines),
        sum(ids == theirs["source"] for ids, theirs in zip(sources, expected, strict=True)),
        alike,
        f"{largest:.1e}",
    )
