"""Text to text over any backend: read, batch, search, write."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from s2s_export.runtime.backend import Backend, Model
from s2s_export.runtime.checks import check_options
from s2s_export.runtime.finishing import apply_glossary, finish
from s2s_export.runtime.hypotheses import Hypothesis
from s2s_export.runtime.memory import Footprint
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.reading import Read, read_sources, read_targets
from s2s_export.runtime.scoring import force
from s2s_export.runtime.search import search, search_greedily
from s2s_export.runtime.steering import Request, Steered
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.workers import Workers
from s2s_export.runtime.writing import join_sentences, ranked, write, write_scored

_WHOLE_LINES = DecodeOptions(split_sentences=False)


@dataclass(frozen=True)
class Pipeline:
    model: Model
    backend: Backend
    workers: Workers = field(default_factory=Workers)
    exact: Callable[[], Pipeline] | None = None
    """In a fast form, gives the pipeline that knows the whole vocabulary."""

    def translate(
        self, lines: Sequence[str], options: DecodeOptions = DEFAULT_OPTIONS, first_number: int = 1
    ) -> list[Translation]:
        """`first_number` is what errors call the first line."""
        if self.exact and options.needs_whole_vocabulary:
            return self.exact().translate(lines, options, first_number)
        inner, read, prefixes = self._read(lines, options, first_number)
        read.refuse_too_large(self.footprint(options))
        decoded = self._decode(
            read.ids,
            inner,
            prefixes,
            lambda index, found: write(self.model, read.sentences[index], found, inner),
        )
        read.mark_unsolved(decoded)
        written = list(map(ranked, decoded))
        if options.glossary:
            rescoring = inner.changed({"attention": options.reports_attention})
            written = apply_glossary(self.model, read.sentences, written, prefixes, rescoring, self.score)
            if not options.reports_attention:
                # It goes now, or a paragraph's would be joined into one large matrix.
                written = [finish(self.model, "", each, options) for each in written]
        return [
            Translation("", error=read.faults[index])
            if index in read.faults
            else finish(self.model, line, join_sentences(written[span]), options)
            for index, (line, span) in enumerate(zip(lines, read.spans, strict=True))
        ]

    def stream_tokens(self, line: str, options: DecodeOptions, number: int = 1) -> Iterator[Translation]:
        """The line's greedy translation so far, after each step."""
        if self.exact and options.needs_whole_vocabulary:
            yield from self.exact().stream_tokens(line, options, number)
            return
        inner, read, prefixes = self._read([line], options, number)
        read.refuse_too_large(self.footprint(options))
        done: list[Translation] = []
        for index, (sentence, source) in enumerate(zip(read.sentences, read.ids, strict=True)):
            request, searching, found = Request(source, prefixes.get(index, ())), self._searching(inner), []
            backend, cap = self._steered([request], inner), self._cap(request, inner)
            for hypothesis in search_greedily(backend, source, cap, searching) if source else ():
                found = [write(self.model, sentence, hypothesis, inner)]
                yield finish(self.model, line, join_sentences(done + found), options)
            done += found
        if not done:
            yield Translation("", error=read.faults.get(0))

    def score(
        self, sources: Sequence[str], targets: Sequence[str], options: DecodeOptions, first_number: int = 1
    ) -> list[Translation]:
        if self.exact:
            return self.exact().score(sources, targets, options, first_number)
        whole = options.changed({"beam_size": 1, "n_best": 1, "split_sentences": False})
        inner, read, _ = self._read(sources, whole, first_number)
        wanted = read_targets(self.model, targets, inner, first_number)
        faults, longest = wanted.faults | read.faults, max(map(len, wanted.ids), default=0)
        found = self.workers.run(
            lambda batch: force(
                self.backend, [read.ids[i] for i in batch], [wanted.ids[i] for i in batch], inner
            ),
            [0 if line in faults else len(ids) for line, ids in enumerate(read.ids)],
            inner,
            self.footprint(inner.changed({"min_length": 0, "max_length": longest})).of_search,
        )
        return [
            Translation("", error=faults[line])
            if line in faults
            else finish(
                self.model, source, write_scored(self.model, source, target, found.get(line), inner), options
            )
            for line, (source, target) in enumerate(zip(sources, targets, strict=True))
        ]

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return read_sources(self.model, lines, _WHOLE_LINES, 1, 1).ids

    def decode(self, sources: Sequence[Sequence[int]], options: DecodeOptions) -> list[list[Hypothesis]]:
        """Each source's hypotheses, best first. An empty source has none."""
        return self._decode(sources, options, {}, lambda _, hypothesis: hypothesis)

    def _decode[T: (Hypothesis, Translation)](
        self,
        sources: Sequence[Sequence[int]],
        options: DecodeOptions,
        prefixes: dict[int, list[int]],
        convert: Callable[[int, Hypothesis], T],
    ) -> list[list[T]]:
        """`prefixes` and `convert` go by source index. One worker converts while others run their graphs."""
        draws, searching = options.n_best if options.samples else 1, self._searching(options)

        def work(places: list[int]) -> list[list[T]]:
            lines = [place // draws for place in places]
            batch = [
                Request(sources[line], prefixes.get(line, ()), place % draws)
                for line, place in zip(lines, places, strict=True)
            ]
            caps = [self._cap(request, options) for request in batch]
            found = search(self._steered(batch, options), [sources[line] for line in lines], caps, searching)
            return [[convert(line, each) for each in best] for line, best in zip(lines, found, strict=True)]

        lengths = [len(source) for source in sources for _ in range(draws)]
        found = self.workers.run(work, lengths, searching, self.footprint(searching).of_search)
        if draws == 1:
            return [found.get(index, []) for index in range(len(sources))]
        drawn = (
            [each for draw in range(draws) for each in found.get(index * draws + draw, [])]
            for index in range(len(sources))
        )
        return [sorted(samples, key=lambda each: (each.truncated, -each.score)) for samples in drawn]

    def _read(
        self, lines: Sequence[str], options: DecodeOptions, first_number: int
    ) -> tuple[DecodeOptions, Read, dict[int, list[int]]]:
        """The options to work by, the sentences, and the prefix of each line's first one."""
        check_options(self.model, options)
        read = read_sources(self.model, lines, options, first_number, self.workers.count(len(lines)))
        prefix = self.model.target.encode([options.prefix])[0] if options.prefix else []
        inner = options.changed({"attention": True}) if options.alignments or options.glossary else options
        inner = inner.for_model(self.model.spec)
        return inner, read, {span.start: prefix for span in read.spans} if prefix else {}

    def _searching(self, options: DecodeOptions) -> DecodeOptions:
        changes = {"beam_size": 1, "n_best": 1} if options.samples else {}
        changes |= {"attention": True} if self.model.spec.copies_unknown else {}
        return options.changed(changes).for_model(self.model.spec)

    def _steered(self, batch: list[Request], options: DecodeOptions) -> Backend:
        steers = options.vetoes or options.samples or options.prefix
        return Steered(self.backend, self.model, batch) if steers else self.backend

    def _cap(self, request: Request, options: DecodeOptions) -> int:
        return options.cap(self.model.spec, len(request.source), len(request.prefix))

    def footprint(self, options: DecodeOptions) -> Footprint:
        return Footprint(self.model.spec, options, self.workers.logits or 0)
