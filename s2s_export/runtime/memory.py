"""How much memory a request may take at worst, so that work is divided or refused before it starts.

The sizes are estimates in bytes. tests/runtime/test_memory.py holds them to the shipped model's real peaks.
docs/files.md states the limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from s2s_export.bundle.spec import ModelSpec
from s2s_export.runtime.options import MAX_OUTPUT_TOKENS, MAX_SOURCE_TOKENS, DecodeOptions

LINE_LIMIT = 300_000_000  # for one line's search and its results together
SEARCH_BUDGET = 250_000_000  # for all batches that run at once
WINDOW_BUDGET = 150_000_000  # for the results of all lines that are read ahead

_CANDIDATE = 24  # its id and log-probability, and their copies once the steps are joined
_ROW_WEIGHT = 8  # an attention weight, likewise
_ROW, _LOGIT = 32_000, 16  # a step's activations
_SOURCE_TOKEN = 16_000  # the encoder's activations and outputs
_RESULT, _RESULT_TOKEN, _RESULT_WEIGHT = 1_000, 200, 64  # as Python objects, and again as JSON
_CHARACTERS_PER_TOKEN = 2  # few texts have fewer, and the budget has room for those


@dataclass(frozen=True)
class Footprint:
    spec: ModelSpec
    options: DecodeOptions
    logits: int = 0
    """This is the size of the vocabulary, if a step scores all of it."""

    def of_search(self, source: int) -> int:
        """Estimates the search of a sentence of `source` tokens, which keeps every step's candidates."""
        beam = 1 if self.options.samples else self.options.beam_size
        weights = source if self.options.needs_attention or self.spec.copies_unknown else 0
        history = self._cap(source) * (beam * _CANDIDATE + weights * _ROW_WEIGHT)
        return beam * (history + _ROW + self.logits * _LOGIT) + source * _SOURCE_TOKEN

    def of_results(self, sentences: Sequence[int]) -> int:
        """Estimates a line's results from its sentences' lengths. Its attention is one matrix."""
        joined = sum(sentences) if self.options.reports_attention else 0
        return sum(self._of_result(source, joined or source) for source in sentences)

    def of_line(self, sentences: Sequence[int]) -> int:
        return self.of_search(max(sentences)) + self.of_results(sentences)

    def of_any_line(self, longest: int, sentences: int) -> int:
        """Returns an upper bound of `of_line` for any line within these two limits."""
        return self.of_search(longest) + sentences * self._of_result(longest, MAX_SOURCE_TOKENS)

    def of_text(self, characters: int) -> int:
        """Guesses `of_results` before the text has been split and tokenized."""
        sentences, rest = divmod(characters // _CHARACTERS_PER_TOKEN, MAX_SOURCE_TOKENS)
        return self.of_results([MAX_SOURCE_TOKENS] * sentences + [rest + 1])

    @cached_property
    def _longest_term(self) -> int:
        return max(map(len, dict(self.options.glossary).values()), default=0)

    def _of_result(self, source: int, attended: int) -> int:
        row, inserted = attended * _RESULT_WEIGHT, min(source * self._longest_term, MAX_OUTPUT_TOKENS)
        written = self._cap(source) * (_RESULT_TOKEN + (row if self.options.needs_attention else 0))
        keeps_rows = self.options.reports_attention or self.spec.text  # spans are placed after the glossary
        from_glossary = inserted * (_RESULT_TOKEN + (row if keeps_rows else 0))
        return self.options.n_best * (_RESULT + written + from_glossary)

    def _cap(self, source: int) -> int:
        return self.options.cap(self.spec, source, len(self.options.prefix))  # no more tokens than characters
