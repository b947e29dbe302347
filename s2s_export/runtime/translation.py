"""The result of translating one line."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Translation:
    text: str
    score: float = 0.0
    """The summed log-probability over length ** length_penalty, the end token counted."""
    tokens: tuple[str, ...] = ()
    log_probs: tuple[float, ...] = ()
    """One for each token, then one for the end token unless the output is truncated."""
    truncated: bool = False
    """The output reached its length cap before the model ended it."""
    source_tokens: tuple[str, ...] | None = None
    attention: tuple[tuple[float, ...], ...] | None = None
    """[token, source token], in reading order. This and source_tokens need attention=True."""
    alternatives: tuple[Translation, ...] = ()
    """The next best, in order, when n_best is above 1."""
    alignments: tuple[tuple[int, int], ...] | None = None
    """With alignments=True, (source word, word of the text) for each word of the text, counted from 0."""
    error: str | None = None
    """With keep_going, the limit that the line is past. Its text is then empty."""
