"""The pair of ONNX graphs that passes edit."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import onnx_ir as ir

from s2s_export.bundle import contract
from s2s_export.export.passes.editing import to_bytes
from s2s_export.export.passes.head import find_head
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.onnx import OnnxBackend
from s2s_export.runtime.backends.protocol import token_counts
from s2s_export.runtime.backends.session import open_session
from s2s_export.runtime.backends.shortlist import Shortlist


@dataclass
class Graphs:
    encoder: ir.Model
    step: ir.Model
    applied: set[str] = field(default_factory=set)
    """These passes have changed the graphs."""
    shortlist: Shortlist | None = None

    def __iter__(self) -> Iterator[ir.Model]:
        return iter((self.encoder, self.step))

    def clone(self) -> Graphs:
        return Graphs(self.encoder.clone(), self.step.clone(), set(self.applied), self.shortlist)

    def backend(self, run: Run) -> OnnxBackend:
        encoder, step = (open_session(to_bytes(model)) for model in self)
        return OnnxBackend(encoder, step, token_counts(run), self.shortlist)

    def with_distribution(self) -> Graphs:
        """Returns a copy whose step also has the whole log-softmax as an output."""
        graphs = self.clone()
        [whole] = find_head(graphs.step).log_softmax.outputs
        whole.name, whole.dtype = contract.DISTRIBUTION, ir.DataType.FLOAT
        whole.shape = ir.Shape(["batch", "beam", "vocabulary"])
        graphs.step.graph.outputs.append(whole)
        return graphs
