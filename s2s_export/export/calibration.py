"""The range of every activation that an int8 product will read, seen while decoding real lines."""

from typing import Any

import onnx_ir as ir

from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.passes.editing import input_of
from s2s_export.export.passes.fused_lstm import fusable_layers
from s2s_export.export.passes.int8 import Ranges, weight_products
from s2s_export.model.run import Run
from s2s_export.runtime.backend import token_counts
from s2s_export.runtime.onnx_backend import OnnxBackend
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.ort import open_session
from s2s_export.runtime.pipeline import Pipeline

_MOST_LINES = 300


class _WatchedSession:
    def __init__(self, model: ir.Model) -> None:
        self.ranges: Ranges = {}
        self.output_names = [str(value.name) for value in model.graph.outputs]
        model = model.clone()
        readers = weight_products(model.graph) + fusable_layers(model.graph)
        watched = list(dict.fromkeys(input_of(node, 0) for node in readers))
        for value in watched:
            value.dtype = ir.DataType.FLOAT
        model.graph.outputs.extend(value for value in watched if not value.is_graph_output())
        self._watched = [str(value.name) for value in watched]
        self._session = open_session(ir.to_proto(model).SerializeToString())

    def run(self, wanted: list[str], feeds: dict[str, Any]) -> list[Any]:
        names = list(dict.fromkeys(wanted + self._watched))
        results = dict(zip(names, self._session.run(names, feeds), strict=True))
        for name in self._watched:
            lowest, highest = self.ranges.get(name, (0, 0))
            self.ranges[name] = (
                min(lowest, results[name].min().item()),
                max(highest, results[name].max().item()),
            )
        return [results[name] for name in wanted]


def calibrate(graphs: Graphs, run: Run, lines: list[str]) -> list[Ranges]:
    """The encoder's ranges, then the step's."""
    encoder, step = map(_WatchedSession, graphs)
    backend = OnnxBackend(lambda _: encoder, step, token_counts(run))
    sample = lines[:: -(-len(lines) // _MOST_LINES)]
    Pipeline(run, backend).translate(sample, DecodeOptions(beam_size=1))
    return [encoder.ranges, step.ranges]
