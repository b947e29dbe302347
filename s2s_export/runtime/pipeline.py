"""Text to text over any backend: preprocess, schedule, search, postprocess."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from s2s_export.runtime.backends.protocol import Backend, Model
from s2s_export.runtime.memory import Footprint
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.processing.glossary import apply_glossary
from s2s_export.runtime.processing.postprocessing import (
    best_first,
    finish_line,
    scored_pair,
    to_translation,
    with_alternatives,
)
from s2s_export.runtime.processing.preprocessing import (
    Sentences,
    check_options,
    preprocess_sources,
    preprocess_targets,
)
from s2s_export.runtime.scheduler import Scheduler
from s2s_export.runtime.search.beam_search import search, search_greedily
from s2s_export.runtime.search.constraints import Request, constrain
from s2s_export.runtime.search.hypotheses import Hypothesis
from s2s_export.runtime.search.scoring import score_targets
from s2s_export.runtime.translation import Translation

_WHOLE_LINES = DecodeOptions(split_sentences=False)


@dataclass(frozen=True)
class Pipeline:
    """Error messages count lines from the `first_line` that a method is given."""

    model: Model
    backend: Backend
    scheduler: Scheduler = field(default_factory=Scheduler)
    open_exact: Callable[[], Pipeline] | None = None
    """If the backend is approximate, this returns a pipeline that scores the whole vocabulary."""

    def translate(
        self, lines: Sequence[str], options: DecodeOptions = DEFAULT_OPTIONS, first_line: int = 1
    ) -> list[Translation]:
        if self.open_exact and options.needs_whole_vocabulary:
            return self.open_exact().translate(lines, options, first_line)
        inner, batch, prefixes = self._preprocess(lines, options, first_line)
        batch.refuse_too_large(self.footprint(options))

        def convert(index: int, hypothesis: Hypothesis) -> Translation:
            return to_translation(self.model, batch.sentences[index], hypothesis, inner)

        decoded = self._decode(batch.ids, inner, prefixes, convert)
        batch.refuse_untranslated(decoded)
        sentences = list(map(with_alternatives, decoded))
        if options.glossary:
            sentences = apply_glossary(self.model, batch.sentences, sentences, prefixes, options, self.score)
        return [
            Translation("", error=batch.errors[index])
            if index in batch.errors
            else finish_line(self.model, line, sentences[span], options)
            for index, (line, span) in enumerate(zip(lines, batch.spans, strict=True))
        ]

    def stream_tokens(self, line: str, options: DecodeOptions, first_line: int = 1) -> Iterator[Translation]:
        """Yields the line's greedy translation so far after each step."""
        if self.open_exact and options.needs_whole_vocabulary:
            yield from self.open_exact().stream_tokens(line, options, first_line)
            return
        inner, batch, prefixes = self._preprocess([line], options, first_line)
        batch.refuse_too_large(self.footprint(options))
        done: list[Translation] = []
        for index, (sentence, source) in enumerate(zip(batch.sentences, batch.ids, strict=True)):
            request, found = Request(source, prefixes.get(index, ())), []
            backend, cap = constrain(self.backend, self.model, [request], inner), self._cap(request, inner)
            for hypothesis in (
                search_greedily(backend, source, cap, self._for_search(inner)) if source else ()
            ):
                found = [to_translation(self.model, sentence, hypothesis, inner)]
                yield finish_line(self.model, line, done + found, options)
            done += found
        if not done:
            yield Translation("", error=batch.errors.get(0))

    def score(
        self, pairs: Sequence[tuple[str, str]], options: DecodeOptions, first_line: int = 1
    ) -> list[Translation]:
        if self.open_exact:
            return self.open_exact().score(pairs, options, first_line)
        whole = options.changed({"beam_size": 1, "n_best": 1, "split_sentences": False})
        inner, sources, _ = self._preprocess([source for source, _ in pairs], whole, first_line)
        targets = preprocess_targets(self.model, [target for _, target in pairs], inner, first_line)
        errors, longest = targets.errors | sources.errors, max(map(len, targets.ids), default=0)

        def work(lines: list[int]) -> list[Hypothesis]:
            source_ids, target_ids = ([side.ids[line] for line in lines] for side in (sources, targets))
            return score_targets(self.backend, source_ids, target_ids, inner)

        lengths = [0 if line in errors else len(ids) for line, ids in enumerate(sources.ids)]
        footprint = self.footprint(inner.changed({"min_length": 0, "max_length": longest}))
        found = self.scheduler.run(work, lengths, inner, footprint.of_search)
        return [
            Translation("", error=errors[line])
            if line in errors
            else finish_line(
                self.model, pair[0], [scored_pair(self.model, *pair, found.get(line), inner)], options
            )
            for line, pair in enumerate(pairs)
        ]

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        return preprocess_sources(self.model, lines, _WHOLE_LINES).ids

    def decode(self, sources: Sequence[Sequence[int]], options: DecodeOptions) -> list[list[Hypothesis]]:
        """Returns each source's hypotheses, best first. An empty source has none."""
        return self._decode(sources, options, {}, lambda _, hypothesis: hypothesis)

    def footprint(self, options: DecodeOptions) -> Footprint:
        return Footprint(self.model.spec, options, self.scheduler.logits)

    def _decode[T: (Hypothesis, Translation)](
        self,
        sources: Sequence[Sequence[int]],
        options: DecodeOptions,
        prefixes: dict[int, list[int]],
        convert: Callable[[int, Hypothesis], T],
    ) -> list[list[T]]:
        """`convert` runs in each batch's thread, so that it overlaps the graphs of other batches."""
        draws, searching = options.n_best if options.samples else 1, self._for_search(options)

        def work(places: list[int]) -> list[list[T]]:
            lines = [place // draws for place in places]
            batch = [
                Request(sources[at // draws], prefixes.get(at // draws, ()), at % draws) for at in places
            ]
            backend = constrain(self.backend, self.model, batch, options)
            caps = [self._cap(request, options) for request in batch]
            found = search(backend, [sources[line] for line in lines], caps, searching)
            return [[convert(line, each) for each in best] for line, best in zip(lines, found, strict=True)]

        lengths = [len(source) for source in sources for _ in range(draws)]
        found = self.scheduler.run(work, lengths, searching, self.footprint(searching).of_search)
        if draws == 1:
            return [found.get(index, []) for index in range(len(sources))]
        return [
            best_first(each for draw in range(draws) for each in found.get(index * draws + draw, []))
            for index in range(len(sources))
        ]

    def _preprocess(
        self, lines: Sequence[str], options: DecodeOptions, first_line: int
    ) -> tuple[DecodeOptions, Sentences, dict[int, list[int]]]:
        """Returns the options for the later stages, the sentences, and prefixes by sentence index."""
        check_options(self.model, options)
        threads = self.scheduler.thread_count(len(lines))
        batch = preprocess_sources(self.model, lines, options, first_line, threads)
        prefix = self.model.target.encode([options.prefix])[0] if options.prefix else []
        inner = options.changed({"attention": True}) if options.alignments or options.glossary else options
        prefixes = {span.start: prefix for span in batch.spans} if prefix else {}
        return inner.for_model(self.model.spec), batch, prefixes

    def _for_search(self, options: DecodeOptions) -> DecodeOptions:
        changes = {"beam_size": 1, "n_best": 1} if options.samples else {}
        changes |= {"attention": True} if self.model.spec.copies_unknown else {}
        return options.changed(changes).for_model(self.model.spec)

    def _cap(self, request: Request, options: DecodeOptions) -> int:
        return options.cap(self.model.spec, len(request.source), len(request.prefix))
