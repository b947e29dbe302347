"""Text to text over any backend: tokenize, batch, search, write."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from s2s_export.bundle.spec import ModelSpec
from s2s_export.errors import InputError, OptionError
from s2s_export.runtime.backend import Backend
from s2s_export.runtime.batching import plan_batches
from s2s_export.runtime.options import DEFAULT_OPTIONS, MAX_OUTPUT_TOKENS, MAX_SOURCE_TOKENS, DecodeOptions
from s2s_export.runtime.search import Hypothesis, search
from s2s_export.runtime.translation import Translation
from s2s_export.text.lines import MAX_LINE_CHARACTERS
from s2s_export.text.tokenizers import UNKNOWN, Tokenizer

_BLANK = Translation("")


@dataclass(frozen=True)
class Pipeline:
    spec: ModelSpec
    source: Tokenizer
    target: Tokenizer
    backend: Backend
    workers: int = 1

    def translate(
        self, lines: Sequence[str], options: DecodeOptions = DEFAULT_OPTIONS, first_number: int = 1
    ) -> list[Translation]:
        """`first_number` is what errors call the first line."""
        if options.attention and self.spec.architecture["attention"] == "none":
            raise OptionError("this model has no attention to return")
        decoded = self.decode(self.encode(lines, first_number), options)
        return [self._best(line, found, options) for line, found in zip(lines, decoded, strict=True)]

    def decode(self, sources: Sequence[Sequence[int]], options: DecodeOptions) -> list[list[Hypothesis]]:
        """Each source's hypotheses, in input order. An empty source has none."""
        if self.spec.copies_unknown:
            options = replace(options, attention=True)
        results: list[list[Hypothesis]] = [[] for _ in sources]

        def run(batch: list[int]) -> None:
            ids = [sources[index] for index in batch]
            caps = [options.max_length or self._cap(len(source)) for source in ids]
            for index, hypotheses in zip(batch, search(self.backend, ids, caps, options), strict=True):
                results[index] = hypotheses

        batches = plan_batches([len(source) for source in sources], options, self.workers)
        if self.workers == 1 or len(batches) <= 1:
            for batch in batches:
                run(batch)
        else:
            with ThreadPoolExecutor(self.workers) as pool:  # the graphs run without the GIL
                list(pool.map(run, batches))
        return results

    def _cap(self, source_length: int) -> int:
        return min(self.spec.length_cap.for_source(source_length), MAX_OUTPUT_TOKENS)

    def encode(self, lines: Sequence[str], first_number: int = 1) -> list[list[int]]:
        for number, line in enumerate(lines, first_number):
            if not isinstance(line, str):
                raise InputError(f"line {number} is {type(line).__name__}, not a string")
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters")
        sources = self.source.encode(lines, self.workers)
        for number, source in enumerate(sources, first_number):
            if len(source) > MAX_SOURCE_TOKENS:
                raise InputError(
                    f"line {number} has {len(source):,} tokens, and the limit is {MAX_SOURCE_TOKENS:,}: "
                    "give one sentence a line"
                )
        return sources

    def _best(self, line: str, hypotheses: list[Hypothesis], options: DecodeOptions) -> Translation:
        if not hypotheses:
            return _BLANK
        best, *others = (self._write(line, hypothesis, options.attention) for hypothesis in hypotheses)
        return replace(best, alternatives=tuple(others)) if others else best

    def _write(self, line: str, hypothesis: Hypothesis, attention: bool) -> Translation:
        length = len(hypothesis.ids) - (not hypothesis.truncated)
        ordered = self.target.in_reading_order
        ids = ordered(hypothesis.ids[:length])
        tokens = [self.target.tokens[id_] for id_ in ids]
        source_tokens = rows = None
        if attention or UNKNOWN in ids:
            weights = ordered(hypothesis.attention[:length])
            positions, words = self.source.typed_words(line)
            for index in np.flatnonzero(np.equal(ids, UNKNOWN)):
                tokens[index] = words[weights[index][positions].argmax()]
            if attention:
                source_tokens = tuple(self.source.typed_tokens(line))
                rows = tuple(tuple(row[positions].tolist()) for row in weights)
        log_probs = (*ordered(hypothesis.log_probs[:length]), *hypothesis.log_probs[length:])
        text = self.target.join(tokens)
        return Translation(
            text, hypothesis.score, tuple(tokens), log_probs, hypothesis.truncated, source_tokens, rows
        )
