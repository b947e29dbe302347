"""Measures what a variant costs against the exact graphs, on validation lines that it was not fitted to.

BLEU or an error rate moves by chance whenever rounding tips a near tie. So the check also measures regret:
the probability, under the exact model, that the variant gives up by preferring another token. A near tie
has almost no regret, and each token is a measurement, so a few lines are enough.
"""

from typing import NamedTuple

import numpy as np

from s2s_export.bundle.manifest import QualityReport
from s2s_export.bundle.spec import Metric, shortfall
from s2s_export.evaluation.metrics import Scorer, translate_and_score
from s2s_export.export.config import Job
from s2s_export.runtime.backends.protocol import EVERY_TOKEN, Backend, Floats, Ids, pad
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.scheduler import Scheduler, plan_batches
from s2s_export.text.pairs import References
from s2s_export.text.tokenizers import START

_MIN_USEFUL_BLEU = 1  # targets of under four words score 0, however wrong or right they are
_MEAN_NGRAM_ORDER = 2.5  # a wrong token spoils 1, 2, 3 and 4 of BLEU's n-grams
_RESAMPLES = 200
_GREEDY = DecodeOptions(beam_size=1)


class Trial(NamedTuple):
    """A variant beside the exact graphs, line by line."""

    metric: Metric
    max_cost: float
    exact: Scorer
    variant: Scorer
    regrets: Floats  # [line]
    tokens: Ids  # [line]

    def report(self, lines: Ids | None = None) -> QualityReport:
        """Judges on all lines, or on a sample of them. The standard errors come from a paired bootstrap."""
        counts = (
            np.ones(len(self.regrets), int) if lines is None else np.bincount(lines, None, len(self.regrets))
        )
        resamples = np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), _RESAMPLES)
        weights = np.vstack([counts, resamples])  # [sample, line]; the lines themselves come first
        exact, variant = (
            np.array([it.figure(self.metric, row) for row in weights]) for it in (self.exact, self.variant)
        )
        if self.metric == "bleu":
            costs = exact * _MEAN_NGRAM_ORDER * (weights @ self.regrets) / (weights @ self.tokens)
        else:
            costs = 100 * (weights @ self.regrets.clip(max=1)) / counts.sum()
        error = float(np.std(exact[1:] - variant[1:]))
        # The measured loss counts only as far as chance would not explain it.
        certain_loss = shortfall(self.metric, variant[0], exact[0]) - 2 * error
        return QualityReport(
            passed=bool(max(costs[0], certain_loss) <= self.max_cost),
            lines=int(counts.sum()),
            metric=self.metric,
            exact_figure=float(exact[0]),
            variant_figure=float(variant[0]),
            identical=float(np.average(np.equal(self.exact.outputs, self.variant.outputs), weights=counts)),
            difference_error=error,
            cost=float(costs[0]),
            cost_error=float(np.std(costs[1:])),
        )


class QualityCheck:
    def __init__(self, exact: Backend, job: Job, references: References) -> None:
        self._job, self._references = job, references
        self._exact = Pipeline(job.run, exact, Scheduler(threads=None))
        self._expected, self._metric = translate_and_score(self._exact, references), job.run.spec.metric
        if self._metric == "bleu" and self._expected.figure("bleu") < _MIN_USEFUL_BLEU:
            self._metric = "sequence_error"
        self._sources = self._exact.encode(list(references))
        self._targets = [found[0].ids for found in self._exact.decode(self._sources, DEFAULT_OPTIONS)]

    def compare(self, variant: Backend) -> Trial:
        config, tokens = self._job.config, np.array([len(target) for target in self._targets])
        max_cost = config.max_bleu_cost if self._metric == "bleu" else config.max_sequence_error_cost
        found = translate_and_score(Pipeline(self._job.run, variant, self._exact.scheduler), self._references)
        return Trial(self._metric, max_cost, self._expected, found, self._regrets(variant), tokens)

    def _regrets(self, variant: Backend) -> Floats:
        """Returns each line's summed regret, with both backends reading the exact model's output."""
        regrets = np.zeros(len(self._sources), np.float32)
        for batch in plan_batches([len(source) for source in self._sources], _GREEDY):
            source, rows = pad([self._sources[line] for line in batch]), np.arange(len(batch))
            exact, tested = (backend.encode(*source, _GREEDY) for backend in (self._exact.backend, variant))
            inputs, lengths = pad([[START, *self._targets[line][:-1]] for line in batch])  # [batch, time]
            for time in range(inputs.shape[1]):
                tokens, parents = inputs[:, time, None], rows[:, None]
                probabilities = np.exp(exact.step(tokens, parents, EVERY_TOKEN).distribution()[:, 0])
                probabilities[:, self._job.run.spec.banned_ids] = 0  # [batch, vocabulary]
                chosen = tested.step(tokens, parents, 1).tokens[:, 0, 0]
                regrets[batch] += np.where(
                    time < lengths, probabilities.max(1) - probabilities[rows, chosen], 0
                )
        return regrets
