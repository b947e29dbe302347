"""BLEU, chrF and error rates against one or more references for each line."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from s2s_export.errors import needs_extra
from s2s_export.text.languages import HAN, HANGUL, KANA, OTHER_UNSPACED
from s2s_export.text.tokenizers import TokenizerConfig

with needs_extra("eval"):
    from rapidfuzz.distance import Levenshtein
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

_BY_CHARACTER = ("zh", "ja-mecab", "char")


def _bleu_tokenizer(targets: Sequence[str]) -> str:
    """sacreBLEU's own for the script. For Thai and its like that is `char`, as the others are downloads."""
    sample = "".join("".join(targets).split())
    han, kana, hangul, others = (
        len(re.findall(f"[{script}]", sample)) / max(1, len(sample))
        for script in (HAN, KANA, HANGUL, OTHER_UNSPACED)
    )
    share, name = max(
        (han + kana, "ja-mecab" if kana > han / 10 else "zh"), (hangul, "ko-mecab"), (others, "char")
    )
    return name if share > 1 / 3 else "13a"


@dataclass(frozen=True)
class Comparison:
    """Outputs beside their references. Every figure is a percentage."""

    outputs: list[str]
    references: list[list[str]]
    lowercase: bool
    tokenizer: str
    """sacreBLEU's name for it."""
    truncated: int = 0
    """How many outputs were cut at their length cap."""

    @classmethod
    def of(
        cls, outputs: Sequence[str], references: Sequence[Sequence[str]], side: TokenizerConfig
    ) -> Comparison:
        """A model that writes lowercase is compared in lowercase."""

        def tidy(text: str) -> str:
            return unicodedata.normalize("NFC", " ".join(side.fold_case(text).split()))

        tidied = [[tidy(target) for target in targets] for targets in references]
        sample = [targets[0] for targets in tidied[:: 1 + len(tidied) // 1000]]
        return cls([tidy(output) for output in outputs], tidied, side.lowercase, _bleu_tokenizer(sample))

    def of_lines(self, lines: Sequence[int]) -> Comparison:
        return replace(
            self, outputs=[self.outputs[i] for i in lines], references=[self.references[i] for i in lines]
        )

    def bleu(self) -> tuple[float, str]:
        """The score and sacreBLEU's signature."""
        # Without force, sacreBLEU warns about text that was tokenized on purpose.
        metric = BLEU(lowercase=self.lowercase, tokenize=self.tokenizer, force=True)
        return metric.corpus_score(self.outputs, self._reference_streams()).score, str(metric.get_signature())

    def chrf(self) -> float:
        return float(CHRF().corpus_score(self.outputs, self._reference_streams()).score)

    def sequence_error(self) -> float:
        lines = zip(self.outputs, self.references, strict=True)
        wrong = sum(self._is_wrong(output, targets) for output, targets in lines)
        return 100 * wrong / len(self.outputs)

    def token_error(self) -> float:
        """Edits to the nearest reference, over that reference's length."""
        nearest = [
            min((Levenshtein.distance(self._tokens(output), t), len(t)) for t in map(self._tokens, targets))
            for output, targets in zip(self.outputs, self.references, strict=True)
        ]
        return 100 * sum(edits for edits, _ in nearest) / max(1, sum(length for _, length in nearest))

    def figure(self, metric: str) -> float:
        return self.bleu()[0] if metric == "bleu" else self.sequence_error()

    def resampled_figures(self, metric: str, resamples: np.ndarray) -> np.ndarray:
        """[resample]: the figure where each line counts as often as resamples [resample, line] says."""
        lines = zip(self.outputs, self.references, strict=True)
        if metric != "bleu":
            wrong = np.array([self._is_wrong(output, targets) for output, targets in lines])
            return np.asarray(100 * (resamples @ wrong) / len(wrong))
        scorer = BLEU(tokenize=self.tokenizer, effective_order=True)
        scores = (scorer.sentence_score(output, targets) for output, targets in lines)
        sums = resamples @ np.array([[it.sys_len, it.ref_len, *it.counts, *it.totals] for it in scores])
        return np.array(
            [BLEU.compute_bleu(row[2:6], row[6:], row[0], row[1], "exp").score for row in sums.tolist()]
        )

    def figures(self) -> dict[str, float]:
        return {
            "bleu": self.bleu()[0],
            "chrf": self.chrf(),
            "sequence_error": self.sequence_error(),
            "token_error": self.token_error(),
        }

    def _is_wrong(self, output: str, targets: list[str]) -> bool:
        return self._tokens(output) not in map(self._tokens, targets)

    def _tokens(self, text: str) -> list[str]:
        return list(text.replace(" ", "")) if self.tokenizer in _BY_CHARACTER else text.split()

    def _reference_streams(self) -> list[Any]:
        return list(zip_longest(*self.references))  # sacreBLEU takes None for a missing reference
