"""BLEU, chrF and error rates against one or more references for each line."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from s2s_export.errors import needs_extra

with needs_extra("eval"):
    from rapidfuzz.distance import Levenshtein
    from sacrebleu.metrics.bleu import BLEU
    from sacrebleu.metrics.chrf import CHRF

_HAN = re.compile("[\u3400-\u9fff]")


@dataclass(frozen=True)
class Comparison:
    """Outputs beside their references. Every figure is a percentage."""

    outputs: list[str]
    references: list[list[str]]
    lowercase: bool
    chinese: bool
    truncated: int = 0
    """How many outputs were cut at their length cap."""

    @classmethod
    def of(cls, outputs: Sequence[str], references: Sequence[Sequence[str]], lowercase: bool) -> Comparison:
        def tidy(text: str) -> str:
            return unicodedata.normalize("NFC", " ".join((text.lower() if lowercase else text).split()))

        sample = "".join("".join(targets[0].split()) for targets in references[:1000])
        return cls(
            [tidy(output) for output in outputs],
            [[tidy(target) for target in targets] for targets in references],
            lowercase,
            chinese=len(_HAN.findall(sample)) > len(sample) / 3,
        )

    def bleu(self) -> tuple[float, str]:
        """The score and sacreBLEU's signature."""
        # Without force, sacreBLEU warns about text that was tokenized on purpose.
        metric = BLEU(lowercase=self.lowercase, tokenize="zh" if self.chinese else "13a", force=True)
        return metric.corpus_score(self.outputs, self._reference_streams()).score, str(metric.get_signature())

    def chrf(self) -> float:
        return float(CHRF().corpus_score(self.outputs, self._reference_streams()).score)

    def sequence_error(self) -> float:
        lines = zip(self.outputs, self.references, strict=True)
        wrong = sum(self._tokens(output) not in map(self._tokens, targets) for output, targets in lines)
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

    def figures(self) -> dict[str, float]:
        return {
            "bleu": self.bleu()[0],
            "chrf": self.chrf(),
            "sequence_error": self.sequence_error(),
            "token_error": self.token_error(),
        }

    def _tokens(self, text: str) -> list[str]:
        return list(text.replace(" ", "")) if self.chinese else text.split()

    def _reference_streams(self) -> list[Any]:
        return list(zip_longest(*self.references))  # sacreBLEU takes None for a missing reference
