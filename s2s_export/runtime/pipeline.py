"""Text to text over any backend: read, batch, search, write."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from s2s_export.errors import OptionError
from s2s_export.runtime.backend import Backend, Model
from s2s_export.runtime.hypotheses import Hypothesis
from s2s_export.runtime.options import DEFAULT_OPTIONS, MAX_OUTPUT_TOKENS, DecodeOptions
from s2s_export.runtime.reading import read_sources, read_targets
from s2s_export.runtime.scoring import force
from s2s_export.runtime.search import search
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.workers import Workers
from s2s_export.runtime.writing import join_sentences, write_best, write_scored

_WHOLE_LINES = DecodeOptions(split_sentences=False)


@dataclass(frozen=True)
class Pipeline:
    model: Model
    backend: Backend
    workers: Workers = field(default_factory=Workers)

    def translate(
        self, lines: Sequence[str], options: DecodeOptions = DEFAULT_OPTIONS, first_number: int = 1
    ) -> list[Translation]:
        """`first_number` is what errors call the first line."""
        self.check(options)
        read = read_sources(self.model, lines, options, first_number, self.workers.count(len(lines)))
        decoded = self.decode(read.ids, options)
        written = [
            write_best(self.model, *pair, options) for pair in zip(read.sentences, decoded, strict=True)
        ]
        return [
            Translation("", error=read.faults[line]) if line in read.faults else join_sentences(written[span])
            for line, span in enumerate(read.spans)
        ]

    def score(
        self, sources: Sequence[str], targets: Sequence[str], options: DecodeOptions, first_number: int = 1
    ) -> list[Translation]:
        options = replace(options, beam_size=1, n_best=1, split_sentences=False)
        self.check(options)
        read = read_sources(self.model, sources, options, first_number, self.workers.count(len(sources)))
        wanted = read_targets(self.model, targets, options, first_number)
        faults = wanted.faults | read.faults
        found = self.workers.run(
            lambda batch: force(
                self.backend, [read.ids[i] for i in batch], [wanted.ids[i] for i in batch], options
            ),
            [0 if line in faults else len(ids) for line, ids in enumerate(read.ids)],
            options,
        )
        return [
            Translation("", error=faults[line])
            if line in faults
            else write_scored(self.model, *pair, found.get(line), options)
            for line, pair in enumerate(zip(sources, targets, strict=True))
        ]

    def check(self, options: DecodeOptions) -> None:
        if options.attention and self.model.spec.architecture["attention"] == "none":
            raise OptionError("this model has no attention to return")

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return read_sources(self.model, lines, _WHOLE_LINES, 1, 1).ids

    def decode(self, sources: Sequence[Sequence[int]], options: DecodeOptions) -> list[list[Hypothesis]]:
        """Each source's hypotheses, in input order. An empty source has none."""
        if self.model.spec.copies_unknown:
            options = replace(options, attention=True)

        def work(batch: list[int]) -> list[list[Hypothesis]]:
            ids = [sources[index] for index in batch]
            return search(self.backend, ids, [self._cap(len(source), options) for source in ids], options)

        found = self.workers.run(work, [len(source) for source in sources], options)
        return [found.get(index, []) for index in range(len(sources))]

    def _cap(self, source_length: int, options: DecodeOptions) -> int:
        return options.max_length or min(
            self.model.spec.length_cap.for_source(source_length), MAX_OUTPUT_TOKENS
        )
