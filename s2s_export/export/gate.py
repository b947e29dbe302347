"""What a fast form costs against the exact graphs, on the run's validation sample."""

from pathlib import Path

import numpy as np

from s2s_export.bundle.manifest import ONNX_GRAPHS, FastForm, ShortlistSize
from s2s_export.model.run import Run
from s2s_export.runtime.backend import token_counts
from s2s_export.runtime.evaluation import compare
from s2s_export.runtime.onnx_backend import OnnxBackend
from s2s_export.runtime.ort import open_session
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.shortlist import Shortlist
from s2s_export.runtime.workers import Workers
from s2s_export.text.metrics import Comparison

_LOWEST_TELLING_BLEU = 1  # targets of under four words score 0, however wrong or right


class Gate:
    def __init__(self, folder: Path, run: Run) -> None:
        """`folder` already holds the exact graphs."""
        self._folder, self._run, self._references = folder, run, run.validation()
        self._exact, self._metric = self._decode(ONNX_GRAPHS), run.spec.metric
        self._exact_figure = self._exact.figure(self._metric)
        if self._metric == "bleu" and self._exact_figure < _LOWEST_TELLING_BLEU:
            self._metric, self._exact_figure = "sequence_error", self._exact.sequence_error()

    def measure(
        self, graphs: tuple[str, str], shortlist: Shortlist | None = None, size: ShortlistSize | None = None
    ) -> FastForm:
        fast = self._decode(graphs, shortlist)
        identical = float(np.mean(np.equal(fast.outputs, self._exact.outputs)))
        figures = self._exact_figure, fast.figure(self._metric)
        return FastForm(size, len(self._references), self._metric, *figures, identical)

    def _decode(self, graphs: tuple[str, str], shortlist: Shortlist | None = None) -> Comparison:
        encoder, step = (open_session(self._folder / name) for name in graphs)
        backend = OnnxBackend(encoder, step, token_counts(self._run), shortlist)
        return compare(Pipeline(self._run, backend, Workers(threads=None)), self._references)
