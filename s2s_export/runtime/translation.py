"""The result of translating one line."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Translation:
    text: str
    score: float = 0.0
    """This is the summed log-probability / length ** length_penalty. The end token counts in both."""
    tokens: tuple[str, ...] = ()
    log_probs: tuple[float, ...] = ()
    """There is one for each token, then one for the end token unless the output is truncated."""
    truncated: bool = False
    """The output reached its length cap before the model ended it."""
    source_tokens: tuple[str, ...] | None = None
    attention: tuple[tuple[float, ...], ...] | None = None
    """The weights are [token, source token], in reading order. This and source_tokens need attention=True."""
    alternatives: tuple[Translation, ...] = ()
    """With n_best above 1, these are the next best translations in order."""
    alignments: tuple[tuple[int, int], ...] | None = None
    """With alignments=True, each output word has a pair (source word, output word), counted from 0."""
    error: str | None = None
    """With keep_going, this says why the line was refused. Its text is then empty."""
    unknown: tuple[str, ...] = ()
    """The model never saw these characters or words of the source, and they were not copied."""
    incomplete: bool = False
    """The output is so short for its source, or the source so long, that content may be missing."""
