"""What a run and the bundle made from it both say about their model."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from s2s_export.text.tokenizers import PAD, START, UNKNOWN, TokenizerConfig

Metric = Literal["bleu", "sequence_error"]

USUAL_LENGTH_PENALTY = 1.0

_DESCRIBED_KEYS = {
    "cell",
    "encoder_layers",
    "encoder_size",
    "decoder_layers",
    "decoder_size",
    "attention",
    "head",
}


class LengthCap(Struct, frozen=True):
    """The most tokens that a line's output may have, from the line's own length."""

    ratio: Annotated[float, Meta(ge=0)]
    slack: Annotated[int, Meta(ge=1)]

    def for_source(self, length: int) -> int:
        return math.ceil(self.ratio * length) + self.slack


class Provenance(Struct, frozen=True):
    """The facts of the model card."""

    command: str = ""
    data: str = ""
    terms: str = ""
    domain: str = ""
    training_pairs: int = 0
    scores: dict[str, dict[str, float]] = {}
    """For each split, each metric, at the default beam size."""


class ModelSpec(Struct, frozen=True):
    source: TokenizerConfig
    target: TokenizerConfig
    architecture: dict[str, Any]
    """The recipe's [model] table."""
    length_cap: LengthCap
    copies_unknown: bool
    """Whether the model may write the unknown token, which then becomes a source word."""
    metric: Metric
    provenance: Provenance = Provenance()
    knows_paragraphs: bool = False
    """Whether many of its training sources held several sentences."""
    bans: list[int] | None = None
    """The ids never to write, in place of the usual ones: an imported model keeps its toolkit's."""
    length_penalty: Annotated[float, Meta(ge=0, le=10)] = USUAL_LENGTH_PENALTY
    stop_early: bool = False
    """These two are the defaults of the decoding options. An imported model searches as its toolkit does."""

    def __post_init__(self) -> None:
        if missing := _DESCRIBED_KEYS - self.architecture.keys():
            raise ValueError(f"architecture lacks {min(missing)}")

    @property
    def reads_sentences(self) -> bool:
        """A model that is judged by sequence error reads words or codes."""
        return self.metric == "bleu" and not self.knows_paragraphs

    @property
    def banned_ids(self) -> list[int]:
        if self.bans is not None:
            return self.bans
        return [PAD, START] if self.copies_unknown else [UNKNOWN, PAD, START]


def shortfall(metric: Metric, figure: float, baseline: float) -> float:
    """How much worse `figure` is than `baseline`; negative where it is better."""
    return baseline - figure if metric == "bleu" else figure - baseline
