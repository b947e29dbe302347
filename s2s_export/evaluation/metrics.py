"""BLEU, chrF and error rates against one or more references for each line."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from s2s_export.errors import needs_extra
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.text.languages import HAN, HANGUL, KANA, OTHER_UNSPACED
from s2s_export.text.lines import spread
from s2s_export.text.pairs import References
from s2s_export.text.tokenizers import TokenizerConfig

with needs_extra("eval"):
    from rapidfuzz.distance import Levenshtein
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

METRICS = ("bleu", "chrf", "sequence_error", "token_error")
_BY_CHARACTER = ("zh", "ja-mecab", "char")


class Scorer:
    """Scores outputs against their references. Every figure is a percentage.

    Each metric is a function of statistics that are summed over lines, so resampling the lines is cheap.
    """

    def __init__(self, outputs: Iterable[str], references: Iterable[Sequence[str]], side: TokenizerConfig):
        """A model that writes lowercase is scored in lowercase."""

        def tidy(text: str) -> str:
            return unicodedata.normalize("NFC", " ".join(side.fold_case(text).split()))

        self.outputs = [tidy(output) for output in outputs]
        self._references = [[tidy(target) for target in targets] for targets in references]
        self.tokenizer = _bleu_tokenizer([targets[0] for targets in spread(self._references, 1000)])
        # Without force, sacreBLEU warns about text that was tokenized on purpose.
        bleu = partial(BLEU, lowercase=side.lowercase, tokenize=self.tokenizer, force=True)
        self._sacrebleu: dict[str, Any] = {"bleu": bleu(), "chrf": CHRF()}
        self._line_bleu = bleu(effective_order=True)  # a short line may have no 4-grams
        self._statistics: dict[str, np.ndarray] = {}

    def statistics(self, metric: str) -> np.ndarray:
        """Returns [line, statistic]. An error rate has two: the errors, and what they are counted against."""
        if metric not in self._statistics:
            if metric in self._sacrebleu:  # it takes None for a missing reference
                streams = list(zip_longest(*self._references))
                rows = self._sacrebleu[metric]._extract_corpus_statistics(self.outputs, streams)
            else:
                edits = map(self._edits, self.outputs, self._references, strict=True)
                rows = [it if metric == "token_error" else (min(it[0], 1), 1) for it in edits]
            self._statistics[metric] = np.array(rows, float)
        return self._statistics[metric]

    def from_sums(self, metric: str, sums: np.ndarray) -> float:
        if metric in self._sacrebleu:
            return float(self._sacrebleu[metric]._compute_score_from_stats(sums.tolist()).score)
        return float(100 * sums[0] / max(1, sums[1]))

    def figure(self, metric: str, counts: np.ndarray | None = None) -> float:
        """Scores the corpus in which each line occurs once, or as often as counts [line] says."""
        statistics = self.statistics(metric)
        return self.from_sums(metric, statistics.sum(0) if counts is None else counts @ statistics)

    def figures(self) -> dict[str, float]:
        return {metric: self.figure(metric) for metric in METRICS}

    def line_figures(self, line: int) -> dict[str, float]:
        bleu = self._line_bleu._compute_score_from_stats(self.statistics("bleu")[line].tolist()).score
        return {it: self.from_sums(it, self.statistics(it)[line]) for it in METRICS} | {"bleu": bleu}

    def bleu_signature(self) -> str:
        self.statistics("bleu")  # the signature holds the number of references
        return str(self._sacrebleu["bleu"].get_signature())

    def _edits(self, output: str, targets: list[str]) -> tuple[int, int]:
        """Returns the edit distance to the nearest reference, and that reference's length."""
        return min(
            (Levenshtein.distance(self._tokens(output), it), len(it)) for it in map(self._tokens, targets)
        )

    def _tokens(self, text: str) -> list[str]:
        return list(text.replace(" ", "")) if self.tokenizer in _BY_CHARACTER else text.split()


def translate_and_score(
    pipeline: Pipeline, references: References, options: DecodeOptions = DEFAULT_OPTIONS
) -> Scorer:
    outputs = (translation.text for translation in pipeline.translate(list(references), options))
    return Scorer(outputs, references.values(), pipeline.model.target.config)


def _bleu_tokenizer(targets: Sequence[str]) -> str:
    """Chooses sacreBLEU's tokenizer by script. Thai and similar scripts get `char`, which is no download."""
    sample = "".join("".join(targets).split())
    han, kana, hangul, others = (
        len(re.findall(f"[{script}]", sample)) / max(1, len(sample))
        for script in (HAN, KANA, HANGUL, OTHER_UNSPACED)
    )
    cjk = "ja-mecab" if kana > han / 10 else "zh"
    share, name = max((han + kana, cjk), (hangul, "ko-mecab"), (others, "char"))
    return name if share > 1 / 3 else "13a"
