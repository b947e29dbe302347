"""Evaluates a model on test pairs, as a whole and line by line."""

import logging
from typing import Any, cast

import msgspec
from msgspec import Struct

from s2s_export.bundle.spec import shortfall
from s2s_export.errors import OptionError
from s2s_export.evaluation.metrics import METRICS, Scorer
from s2s_export.evaluation.significance import Difference, paired_test
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.processing.preprocessing import preprocess_sources
from s2s_export.text.pairs import Pair, group_references, usable_pairs

log = logging.getLogger(__name__)


class LineResult(Struct, frozen=True):
    line: int
    """This is the number, from 1, of the first pair with this source."""
    source: str
    references: list[str]
    output: str
    score: float
    truncated: bool
    bleu: float
    chrf: float
    sequence_error: float
    token_error: float
    baseline_output: str | None = None


class Evaluation(Struct, frozen=True):
    bleu: float
    chrf: float
    sequence_error: float
    token_error: float
    bleu_signature: str
    differences: dict[str, Difference]
    """With a baseline, each metric has an entry."""
    lines: list[LineResult]
    warnings: list[str] = []

    def worst(self, count: int = 10, by: str = "chrf") -> list[LineResult]:
        """Returns the lines with the worst value of a metric, worst first."""
        if by not in METRICS:
            raise OptionError(f"the metric must be one of {', '.join(METRICS)}, not {by!r}")
        return sorted(self.lines, key=lambda line: -shortfall(by, getattr(line, by), 0))[:count]

    def to_dict(self) -> dict[str, Any]:
        return cast(dict[str, Any], msgspec.to_builtins(self))

    def __repr__(self) -> str:
        rows = [
            f"BLEU            {self.bleu:6.2f}  {self.bleu_signature}",
            f"chrF            {self.chrf:6.2f}",
            f"sequence error  {self.sequence_error:6.2f}%",
            f"token error     {self.token_error:6.2f}%",
            f"lines           {len(self.lines):6}",
        ]
        if self.differences:
            rows.append("\nmetric          baseline  difference  95% interval      p-value")
        for metric, it in self.differences.items():
            interval = "{:+.2f} to {:+.2f}".format(*it.interval)
            rows.append(
                f"{metric:<16}{it.baseline:8.2f}  {it.difference:+10.2f}  {interval:<18}{it.p_value:7.4f}"
            )
        return "\n".join(rows)


def evaluate_pipeline(
    model: Pipeline, baseline: Pipeline | None, pairs: list[Pair], options: DecodeOptions
) -> Evaluation:
    """Several targets of one source are its references."""
    pipelines, sources = [model, *filter(None, [baseline])], [source for source, _ in pairs]
    # The limits are checked before repeated sources are merged, while each line still has its number.
    errors = {
        at: it
        for each in pipelines
        for at, it in preprocess_sources(each.model, sources, options).errors.items()
    }
    for error in errors.values():
        log.warning("Skipped a pair, because %s.", error)
    references = group_references(
        usable_pairs([it for at, it in enumerate(pairs) if at not in errors], "test")
    )
    numbers = {source.strip(): number for number, source in reversed(list(enumerate(sources, 1)))}
    found = [pipeline.translate(list(references), options) for pipeline in pipelines]
    # Both are scored alike, so in lowercase if either one writes lowercase.
    side = max((pipeline.model.target.config for pipeline in pipelines), key=lambda config: config.lowercase)
    scorer, *others = (Scorer((it.text for it in each), references.values(), side) for each in found)
    lines = []
    for index, ((source, targets), it) in enumerate(zip(references.items(), found[0], strict=True)):
        figures: dict[str, Any] = scorer.line_figures(index)
        figures["baseline_output"] = found[1][index].text if baseline else None
        lines.append(LineResult(numbers[source], source, targets, it.text, it.score, it.truncated, **figures))
    figures = {**scorer.figures(), "bleu_signature": scorer.bleu_signature()}
    differences = {metric: paired_test(scorer, other, metric) for other in others for metric in METRICS}
    return Evaluation(**figures, differences=differences, lines=lines)
