"""What a variant costs against the exact graphs, on validation lines that it was not fitted to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from s2s_export.bundle.manifest import ONNX_GRAPHS, FastForm, ShortlistSize
from s2s_export.bundle.spec import Metric
from s2s_export.export.regret import summed_regrets
from s2s_export.model.run import Run
from s2s_export.runtime.backend import Floats, Ids, token_counts
from s2s_export.runtime.evaluation import compare
from s2s_export.runtime.onnx_backend import OnnxBackend
from s2s_export.runtime.options import DEFAULT_OPTIONS
from s2s_export.runtime.ort import open_session
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.shortlist import Shortlist
from s2s_export.runtime.workers import Workers
from s2s_export.text.metrics import Comparison
from s2s_export.text.pairs import References

FEWEST_LINES = 2
_LOWEST_TELLING_BLEU = 1  # targets of under four words score 0, however wrong or right
_MEAN_NGRAM_ORDER = 2.5  # a wrong token spoils 1, 2, 3 and 4 of BLEU's n-grams
_RESAMPLES = 200


@dataclass(frozen=True)
class Trial:
    """A variant beside the exact graphs, line by line."""

    metric: Metric
    exact: Comparison
    variant: Comparison
    regrets: Floats  # [line]
    tokens: Ids  # [line]

    def of_lines(self, lines: Ids) -> Trial:
        exact, variant = (it.of_lines(lines.tolist()) for it in (self.exact, self.variant))
        return Trial(self.metric, exact, variant, self.regrets[lines], self.tokens[lines])

    def judge(self, size: ShortlistSize | None = None) -> FastForm:
        """Each standard error is from a paired bootstrap over the lines."""
        lines, both = len(self.regrets), (self.exact, self.variant)
        resamples = np.random.default_rng(0).multinomial(lines, [1 / lines] * lines, _RESAMPLES)
        exact_figures, fast_figures = (it.resampled_figures(self.metric, resamples) for it in both)
        exact_figure, fast_figure = (it.figure(self.metric) for it in both)
        return FastForm(
            size,
            lines,
            self.metric,
            exact_figure,
            fast_figure,
            identical=float(np.mean(np.equal(self.exact.outputs, self.variant.outputs))),
            difference_error=float(np.std(exact_figures - fast_figures)),
            cost=float(self._cost(np.ones(lines), exact_figure)),
            cost_error=float(np.std(self._cost(resamples, exact_figures))),
        )

    def _cost(self, weights: np.ndarray, exact_figure: float | np.ndarray) -> np.ndarray:
        """In points of the metric, where each line counts as often as weights [..., line] says."""
        if self.metric == "bleu":
            return np.asarray(
                exact_figure * _MEAN_NGRAM_ORDER * (weights @ self.regrets) / (weights @ self.tokens)
            )
        return np.asarray(100 * (weights @ self.regrets.clip(max=1)) / len(self.regrets))


class QualityCheck:
    def __init__(self, folder: Path, run: Run, references: References) -> None:
        """`folder` already holds the exact graphs."""
        self._folder, self._run, self._references = folder, run, references
        self._exact = self._open(ONNX_GRAPHS)
        self._expected, self._metric = compare(self._exact, references), run.spec.metric
        if self._metric == "bleu" and self._expected.bleu()[0] < _LOWEST_TELLING_BLEU:
            self._metric = "sequence_error"
        self._sources = self._exact.encode(list(references))
        self._targets = [found[0].ids for found in self._exact.decode(self._sources, DEFAULT_OPTIONS)]

    def measure(
        self, graphs: tuple[str, str], shortlist: Shortlist | None = None, size: ShortlistSize | None = None
    ) -> FastForm:
        return self.decode(graphs, shortlist).judge(size)

    def decode(self, graphs: tuple[str, str], shortlist: Shortlist | None) -> Trial:
        variant = self._open(graphs, shortlist)
        regrets = summed_regrets(
            self._exact.backend, variant.backend, self._sources, self._targets, self._run.spec.banned_ids
        )
        tokens = np.array([len(target) for target in self._targets])
        return Trial(self._metric, self._expected, compare(variant, self._references), regrets, tokens)

    def _open(self, graphs: tuple[str, str], shortlist: Shortlist | None = None) -> Pipeline:
        encoder, step = (open_session(self._folder / name) for name in graphs)
        backend = OnnxBackend(encoder, step, token_counts(self._run), shortlist)
        return Pipeline(self._run, backend, Workers(threads=None))
