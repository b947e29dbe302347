"""Text to text over any backend: preprocess, schedule, search, postprocess."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING

from s2s_export.runtime.backends.protocol import Backend, Model
from s2s_export.runtime.memory import Footprint
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.processing import loops
from s2s_export.runtime.processing.glossary import apply_glossary
from s2s_export.runtime.processing.postprocessing import (
    beginnings,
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
from s2s_export.runtime.processing.restoration import lacks_a_span, restore_scored, restore_sentence
from s2s_export.runtime.scheduler import Scheduler
from s2s_export.runtime.search.beam_search import search, search_greedily
from s2s_export.runtime.search.constraints import Request, constrain
from s2s_export.runtime.search.hypotheses import Hypothesis
from s2s_export.runtime.search.scoring import score_targets
from s2s_export.runtime.translation import Translation

if TYPE_CHECKING:
    from s2s_export.runtime.processing.protection import Protector

_AS_TYPED = DecodeOptions(split_sentences=False, process_text=False)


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
        batch = self._preprocess(lines, options, first_line)
        batch.refuse_too_large(self.footprint(options))
        sentences = self._translate_sentences(batch)
        return [
            finish_line(self.model, batch, line, sentences[span]) for line, span in enumerate(batch.slices)
        ]

    def stream_tokens(self, line: str, options: DecodeOptions, first_line: int = 1) -> Iterator[Translation]:
        """Yields the line's greedy translation so far after each token."""
        if self.open_exact and options.needs_whole_vocabulary:
            yield from self.open_exact().stream_tokens(line, options, first_line)
            return
        batch = self._preprocess([line], options, first_line)
        batch.refuse_too_large(self.footprint(options))
        finished, done = cache(lambda: self._translate_sentences(batch)), list[Translation]()
        for index in range(len(batch.ids)):
            for so_far in self._stream_sentence(batch, index, finished):
                done[index:] = [so_far]
                yield finish_line(self.model, batch, 0, done)

    def score(
        self, pairs: Sequence[tuple[str, str]], options: DecodeOptions, first_line: int = 1
    ) -> list[Translation]:
        if self.open_exact:
            return self.open_exact().score(pairs, options, first_line)
        whole = options.changed({"beam_size": 1, "n_best": 1, "split_sentences": False})
        batch = self._preprocess([source for source, _ in pairs], whole, first_line, one_each=True)
        targets = preprocess_targets(self.model, [target for _, target in pairs], batch)
        has_tags = any(segment.tags for segment in batch.segments.values())
        inner = self._for_sentences(whole).changed({"attention": True} if has_tags else {})

        def work(lines: list[int]) -> list[Hypothesis]:
            source_ids, target_ids = ([side.ids[line] for line in lines] for side in (batch, targets))
            return score_targets(self.backend, source_ids, target_ids, inner)

        lengths = [0 if line in batch.errors else len(ids) for line, ids in enumerate(batch.ids)]
        longest = max(map(len, targets.ids), default=0)
        footprint = self.footprint(inner.changed({"min_length": 0, "max_length": longest}))
        found, results = self.scheduler.run(work, lengths, inner, footprint.of_search), []
        for line, (_, target) in enumerate(pairs):
            scored = scored_pair(self.model, batch, line, targets.sentences[line], found.get(line), inner)
            if line in batch.segments:
                scored = restore_scored(self.model, batch.segments[line], scored, target, whole)
            results.append(finish_line(self.model, batch, line, [scored]))
        return results

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        """Returns each line's ids, without text processing."""
        return preprocess_sources(self.model, lines, _AS_TYPED).ids

    def decode(self, sources: Sequence[Sequence[int]], options: DecodeOptions) -> list[list[Hypothesis]]:
        """Returns each source's hypotheses, best first. An empty source has none."""
        return self._decode(sources, options, {}, lambda _, hypothesis: hypothesis)

    def footprint(self, options: DecodeOptions) -> Footprint:
        return Footprint(self.model.spec, options, self.scheduler.logits)

    @cached_property
    def _protector(self) -> Protector | None:
        from s2s_export.runtime.processing.protection import Protector  # to keep our import quick

        return Protector.of(self.model)

    def _preprocess(
        self, lines: Sequence[str], options: DecodeOptions, first_line: int, one_each: bool = False
    ) -> Sentences:
        check_options(self.model, options)
        protector = self._protector if options.process_text else None
        threads = self.scheduler.thread_count(len(lines))
        return preprocess_sources(self.model, lines, options, first_line, threads, protector, one_each)

    def _translate_sentences(self, batch: Sentences) -> list[Translation]:
        """Attention slows a search, so it is asked for only where a tag or a lost span must be placed."""
        options, segments = batch.options, batch.segments
        inner = self._for_sentences(options)
        tagged = {index for index, segment in segments.items() if segment.tags}
        found = self._search(batch, [it for it in range(len(batch.ids)) if it not in tagged], inner)
        if segments:
            lost = [
                it
                for it in segments
                if it in tagged or (lacks_a_span(segments[it], found[it]) and not inner.attention)
            ]
            found |= self._search(batch, lost, inner, attention=True)
        batch.refuse_untranslated(found)
        if self._avoids_loops(batch):
            looping = [
                it for it, best in found.items() if best and loops.is_loop(batch.sentences[it], best[0])
            ]
            for size in {loops.ngram_size(batch.ids[it]) for it in looping}:
                group = [it for it in looping if loops.ngram_size(batch.ids[it]) == size]
                again = self._search(batch, group, inner, attention=True, no_repeat_ngram_size=size)
                found |= {index: best for index, best in again.items() if best}
        sentences = [with_alternatives(found[index]) for index in range(len(found))]
        if options.glossary:
            sentences = apply_glossary(self.model, batch, sentences, self.score)
        if batch.is_processed:
            return [
                restore_sentence(self.model, segments.get(it), best, options)
                for it, best in enumerate(sentences)
            ]
        return sentences

    def _stream_sentence(
        self, batch: Sentences, index: int, finished: Callable[[], list[Translation]]
    ) -> Iterator[Translation]:
        """What a later stage may still change is held back until the sentence is `finished`."""
        segment, inner, shown = batch.segments.get(index), self._for_sentences(batch.options), 0
        if batch.ids[index] and not (segment and (segment.spans or segment.has_edits)):
            request = Request(batch.ids[index], batch.prefixes.get(index, ()))
            backend, cap = constrain(self.backend, self.model, [request], inner), self._cap(request, inner)
            for hypothesis in search_greedily(backend, request.source, cap, self._for_search(inner)):
                so_far = to_translation(self.model, batch, index, hypothesis, inner)
                if self._avoids_loops(batch) and loops.repeats_a_pair(so_far.tokens):
                    break
                shown = len(so_far.tokens)
                yield restore_sentence(self.model, segment, so_far, inner) if batch.is_processed else so_far
            else:
                if shown:
                    return
        yield from beginnings(self.model, finished()[index], shown)

    def _search(
        self, batch: Sentences, indices: Iterable[int], options: DecodeOptions, **changes: object
    ) -> dict[int, list[Translation]]:
        """Returns the n best translations of these sentences."""
        if not (indices := list(indices)):
            return {}
        options = options.changed(changes)

        def convert(place: int, hypothesis: Hypothesis) -> Translation:
            return to_translation(self.model, batch, indices[place], hypothesis, options)

        prefixes = (
            {place: batch.prefixes.get(it, []) for place, it in enumerate(indices)} if batch.prefixes else {}
        )
        found = self._decode([batch.ids[index] for index in indices], options, prefixes, convert)
        return dict(zip(indices, found, strict=True))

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

    @staticmethod
    def _avoids_loops(batch: Sentences) -> bool:
        """Whoever samples or sets a length or an n-gram size gets what they asked for."""
        it = batch.options
        return batch.is_processed and not (
            it.samples or it.min_length or it.max_length or it.no_repeat_ngram_size
        )

    def _for_sentences(self, options: DecodeOptions) -> DecodeOptions:
        inner = options.changed({"attention": True}) if options.alignments or options.glossary else options
        return inner.for_model(self.model.spec)

    def _for_search(self, options: DecodeOptions) -> DecodeOptions:
        changes = {"beam_size": 1, "n_best": 1} if options.samples else {}
        changes |= {"attention": True} if self.model.spec.copies_unknown else {}
        return options.changed(changes).for_model(self.model.spec)

    def _cap(self, request: Request, options: DecodeOptions) -> int:
        return options.cap(self.model.spec, len(request.source), len(request.prefix))
