"""What a run and the bundle made from it both say about their model."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from s2s_export.text.spans import SpanKind
from s2s_export.text.tokenizers import PAD, START, UNKNOWN, TokenizerConfig

Metric = Literal["bleu", "sequence_error"]

USUAL_LENGTH_PENALTY = 1.0
_MIN_DOUBTED_SOURCE, _LOW_SHARE_OF_CAP = 40, 0.42


class LengthCap(Struct, frozen=True):
    """Limits the number of output tokens by the length of the source."""

    ratio: Annotated[float, Meta(ge=0)]
    slack: Annotated[int, Meta(ge=1)]

    def for_source(self, length: int) -> int:
        return math.ceil(self.ratio * length) + self.slack


class LengthFloor(Struct, frozen=True):
    """Says which outputs are too short for their source to be trusted."""

    ratio: float
    margin: float
    longest: int
    """A longer source is always doubted."""

    def doubts(self, source: int, output: int) -> bool:
        return source > self.longest or output < self.ratio * source - self.margin * math.sqrt(source)


class TextProcessing(Struct, frozen=True, kw_only=True):
    """What training learned about the source text. docs/bundle.md explains each field."""

    copied: tuple[SpanKind, ...]
    scripts: tuple[str, ...]
    marks: str
    capitalizes_sources: bool
    capitalizes_targets: bool
    capitalizes_nouns: bool
    endings: tuple[str, ...]
    stops: Annotated[tuple[str, ...], Meta(max_length=2)]
    target_stops: tuple[str, str]
    longest: Annotated[int, Meta(ge=0)]


class Provenance(Struct, frozen=True):
    """The facts of the model card."""

    command: str = ""
    data: str = ""
    terms: str = ""
    domain: str = ""
    training_pairs: int = 0
    scores: dict[str, dict[str, float]] = {}
    """Each split has a value for each metric, at the default beam size."""


class ModelSpec(Struct, frozen=True, kw_only=True):
    source: TokenizerConfig
    target: TokenizerConfig
    architecture: dict[str, Any] = {}
    """This is the recipe's [model] table, if the model is of our family. The runtime never reads it."""
    length_cap: LengthCap
    length_floor: LengthFloor | None = None
    text: TextProcessing | None = None
    has_attention: bool
    copies_unknown: bool
    """The model may write the unknown token, which is then replaced by a source word."""
    metric: Metric
    provenance: Provenance = Provenance()
    knows_paragraphs: bool = False
    """Many of the training sources held several sentences."""
    bans: list[int] | None = None
    """An imported model never writes these ids, which replace the usual banned ones."""
    # These are the defaults of two decoding options. An imported model searches as its toolkit does.
    length_penalty: Annotated[float, Meta(ge=0, le=10)] = USUAL_LENGTH_PENALTY
    stop_early: bool = False

    @property
    def reads_sentences(self) -> bool:
        """A model that is judged by sequence error reads words or codes."""
        return self.metric == "bleu" and not self.knows_paragraphs

    def may_omit(self, source: int, output: int) -> bool:
        """Says whether an output of this many tokens may have left out part of such a source."""
        if self.length_floor:
            return self.length_floor.doubts(source, output)
        # Without measured lengths, assume that a usual output is half as long as the cap's ratio allows.
        is_long = source >= _MIN_DOUBTED_SOURCE and self.metric == "bleu"
        return is_long and output < _LOW_SHARE_OF_CAP * self.length_cap.ratio * source

    @property
    def banned_ids(self) -> list[int]:
        if self.bans is not None:
            return self.bans
        return [PAD, START] if self.copies_unknown else [UNKNOWN, PAD, START]


def shortfall(metric: str, figure: float, baseline: float) -> float:
    """Returns how much worse `figure` is than `baseline`, which is negative if it is better."""
    return baseline - figure if metric in ("bleu", "chrf") else figure - baseline
