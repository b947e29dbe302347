"""Decodes real lines to observe the activations that quantized nodes will read."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import onnx_ir as ir
import torch

from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import input_of, is_weight_matmul, to_bytes
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.onnx import OnnxBackend
from s2s_export.runtime.backends.protocol import Floats, pad, token_counts
from s2s_export.runtime.backends.session import open_session
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.scheduler import plan_batches
from s2s_export.text.pairs import References
from s2s_export.text.tokenizers import END

RANGE = "range"
"""Under this key, a node's `meta` holds the lowest and the highest value of its first input."""
_MAX_LINES = 300


def calibration_pairs(run: Run) -> list[tuple[str, str]]:
    """Returns half of the validation lines. Scales, ranks and shortlists are fitted on no others."""
    return [(source, targets[0]) for source, targets in _shuffled(run)[0::2]]


def held_out_references(run: Run) -> References:
    """Returns the other half, for the quality check."""
    return dict(_shuffled(run)[1::2])


def _shuffled(run: Run) -> list[tuple[str, list[str]]]:
    lines = sorted(run.validation().items())  # so that the order of the file does not matter
    return random.Random(0).sample(lines, len(lines))


def forced_batches(run: Run, pairs: list[tuple[str, str]], size: int = 0) -> Iterator[list[torch.Tensor]]:
    """Yields source [batch, source], lengths [batch] and target [batch, time], with its end token."""
    sources = run.source.encode([source for source, _ in pairs])
    targets = [[*ids, END] for ids in run.target.encode([target for _, target in pairs])]
    for batch in plan_batches([len(source) for source in sources], DecodeOptions(batch_size=size)):
        arrays = *pad([sources[line] for line in batch]), pad([targets[line] for line in batch])[0]
        yield [torch.from_numpy(array) for array in arrays]


def calibrate(graphs: Graphs, job: Job) -> bool:
    def widen(node: ir.Node, rows: Floats) -> None:
        lowest, highest = ranges.get(node, (0, 0))
        ranges[node] = node.meta[RANGE] = min(lowest, rows.min().item()), max(highest, rows.max().item())

    ranges: dict[ir.Node, tuple[float, float]] = {}
    observe(graphs, job.run, calibration_pairs(job.run)[:_MAX_LINES], widen)
    return True


def observe(
    graphs: Graphs, run: Run, pairs: list[tuple[str, str]], note: Callable[[ir.Node, Floats], None]
) -> None:
    """Calls `note` with each node that multiplies by a weight, and rows [row, width] of its input."""
    encoder, step = (_ObservedSession(model, note) for model in graphs)
    pipeline = Pipeline(run, OnnxBackend(encoder, step, token_counts(run)))
    pipeline.translate([source for source, _ in pairs], DecodeOptions(beam_size=1))


class _ObservedSession:
    def __init__(self, model: ir.Model, note: Callable[[ir.Node, Floats], None]) -> None:
        self.output_names = [str(value.name) for value in model.graph.outputs]
        readers = [node for node in model.graph if is_weight_matmul(node) or node.op_type == "LSTM"]
        self._inputs, self._note = {node: str(input_of(node, 0).name) for node in readers}, note
        model, hidden = model.clone(), set(self._inputs.values()).difference(self.output_names)
        for value in [value for node in model.graph for value in node.outputs if value.name in hidden]:
            value.dtype = ir.DataType.FLOAT
            model.graph.outputs.append(value)
        self._session = open_session(to_bytes(model))

    def run(self, wanted: list[str], feeds: dict[str, Any]) -> list[Any]:
        names = self._session.output_names
        results = feeds | dict(zip(names, self._session.run(names, feeds), strict=True))
        for node, name in self._inputs.items():
            self._note(node, results[name].reshape(-1, results[name].shape[-1]))
        return [results[name] for name in wanted]
