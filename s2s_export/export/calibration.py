"""The activations that int8 products will read, seen while decoding real lines."""

from collections.abc import Callable
from typing import Any

import onnx_ir as ir

from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.pairs import calibration_pairs
from s2s_export.export.passes.editing import input_of
from s2s_export.export.passes.fused_lstm import fusable_layers
from s2s_export.export.passes.int8 import Ranges, weight_products
from s2s_export.model.run import Run
from s2s_export.runtime.backend import Floats, token_counts
from s2s_export.runtime.onnx_backend import OnnxBackend
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.ort import Session, open_session
from s2s_export.runtime.pipeline import Pipeline

_MOST_LINES = 300


def open_graph(model: ir.Model) -> Session:
    return open_session(ir.to_proto(model).SerializeToString())


def calibrate(graphs: Graphs, run: Run) -> list[Ranges]:
    """The encoder's ranges, then the step's."""

    def widen(seen: tuple[float, float] | None, rows: Floats) -> tuple[float, float]:
        lowest, highest = seen or (0, 0)
        return min(lowest, rows.min().item()), max(highest, rows.max().item())

    return _watch(graphs, run, [source for source, _ in calibration_pairs(run)[:_MOST_LINES]], widen)


def second_moments(graphs: Graphs, run: Run, lines: list[str]) -> list[dict[str, Floats]]:
    """Each activation's outer products [width, width], summed over its rows."""

    def add(seen: Floats | None, rows: Floats) -> Floats:
        moments: Floats = rows.T @ rows
        return moments if seen is None else moments + seen

    return _watch(graphs, run, lines, add)


def _watch[T](
    graphs: Graphs, run: Run, lines: list[str], note: Callable[[T | None, Floats], T]
) -> list[dict[str, T]]:
    """`note` takes what it has made of an activation so far, and more of its rows [row, width]."""
    encoder, step = (_WatchedSession(model, note) for model in graphs)
    backend = OnnxBackend(encoder, step, token_counts(run))
    Pipeline(run, backend).translate(lines, DecodeOptions(beam_size=1))
    return [encoder.notes, step.notes]


class _WatchedSession[T]:
    def __init__(self, model: ir.Model, note: Callable[[T | None, Floats], T]) -> None:
        self.notes: dict[str, T] = {}
        self.output_names = [str(value.name) for value in model.graph.outputs]
        model = model.clone()
        readers = weight_products(model.graph) + fusable_layers(model.graph)
        watched = list(dict.fromkeys(input_of(node, 0) for node in readers))
        for value in watched:
            value.dtype = ir.DataType.FLOAT
        model.graph.outputs.extend(value for value in watched if not value.is_graph_output())
        self._watched, self._note = [str(value.name) for value in watched], note
        self._session = open_graph(model)

    def run(self, wanted: list[str], feeds: dict[str, Any]) -> list[Any]:
        names = list(dict.fromkeys(wanted + self._watched))
        results = dict(zip(names, self._session.run(names, feeds), strict=True))
        for name in self._watched:
            rows = results[name].reshape(-1, results[name].shape[-1])
            self.notes[name] = self._note(self.notes.get(name), rows)
        return [results[name] for name in wanted]
