"""Splits lines into sentences, tokenizes them, and enforces the limits on input and options."""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from s2s_export.errors import InputError, OptionError
from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.memory import LINE_LIMIT, Footprint
from s2s_export.runtime.options import MAX_OUTPUT_TOKENS, MAX_SOURCE_TOKENS, DecodeOptions
from s2s_export.runtime.processing.segment import Segment
from s2s_export.runtime.processing.targets import mask_target
from s2s_export.text.lines import MAX_LINE_CHARACTERS
from s2s_export.text.sentences import MAX_SENTENCE_CHARACTERS, split_sentences
from s2s_export.text.spans import span_pattern
from s2s_export.text.terms import glossary_of, terms_of
from s2s_export.text.tokenizers import UNKNOWN, Tokenizer

if TYPE_CHECKING:
    from s2s_export.runtime.processing.protection import Protector

type Split = Callable[[str], list[str]]
type Divide = Callable[[str], Sequence[str | Segment]]


@dataclass
class Sentences:
    """The sentences of some lines. Every line has at least one."""

    options: DecodeOptions
    first_line: int
    noun: str = "line"
    is_processed: bool = False
    """The model's text processing applies."""
    lines: list[str] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    ids: list[list[int]] = field(default_factory=list)
    slices: list[slice] = field(default_factory=list)
    """Each line has one slice of `sentences` and `ids`."""
    segments: dict[int, Segment] = field(default_factory=dict)
    prefixes: dict[int, list[int]] = field(default_factory=dict)
    """These two are by sentence index. A sentence that needed no text processing has no segment."""
    errors: dict[int, str] = field(default_factory=dict)
    """With `keep_going`, this says by line index why a line was refused."""

    @property
    def has_spans(self) -> bool:
        """Says whether attention may be needed to place a span or a tag."""
        return any(segment.spans or segment.tags for segment in self.segments.values())

    def refuse(self, line: int, cause: str) -> None:
        message = f"{self.noun} {self.first_line + line} {cause}"
        if not self.options.keep_going:
            raise InputError(f"{message}; --keep-going (keep_going=True) marks such lines and continues")
        self.errors.setdefault(line, message)

    def split(self, lines: Sequence[str], divide: Divide, split: Split) -> None:
        """Counts characters before anything else reads them, so that a refusal is quick."""
        for index, line in enumerate(lines):
            if not isinstance(line, str):
                kind = type(line).__name__
                raise InputError(f"{self.noun} {self.first_line + index} is {kind}, not a string")
            if len(line) > MAX_LINE_CHARACTERS:
                self.refuse(index, f"is longer than {MAX_LINE_CHARACTERS:,} characters")
            elif len(line) > MAX_SENTENCE_CHARACTERS and max(map(len, split(line))) > MAX_SENTENCE_CHARACTERS:
                self.refuse(index, f"has a sentence longer than {MAX_SENTENCE_CHARACTERS:,} characters")
            start = len(self.sentences)
            for part in [""] if index in self.errors else divide(line):
                if isinstance(part, Segment):
                    self.segments[len(self.sentences)], part = part, part.text
                self.sentences.append(part)
            self.slices.append(slice(start, len(self.sentences)))
        self.lines += lines

    def tokenize(self, tokenizer: Tokenizer, split: Split, max_tokens: int, threads: int = 1) -> None:
        self.ids, attends = tokenizer.encode(self.sentences, threads), self.options.reports_attention
        for index, span in enumerate(self.slices):
            if (count := sum(map(len, self.ids[span]))) <= max_tokens:
                continue
            # The limit is on sentences as typed, however they were cut. One attention matrix covers a line.
            typed = map(len, tokenizer.encode(split(self.lines[index])))
            count = min(count, sum(typed) if attends else max(typed))
            if count > max_tokens:
                scope = "a line with attention" if attends else "a sentence"
                self.refuse(index, f"has {count:,} tokens, and the limit for {scope} is {max_tokens:,}")
                self.ids[span] = [[] for _ in self.ids[span]]

    def refuse_too_large(self, footprint: Footprint) -> None:
        most_sentences = len(self.ids) - len(self.slices) + 1
        if footprint.of_any_line(max(map(len, self.ids), default=0), most_sentences) <= LINE_LIMIT:
            return  # this is usual, and faster than checking each line
        for line, span in enumerate(self.slices):
            lengths = [len(ids) for ids in self.ids[span]]
            if any(lengths) and (size := footprint.of_line(lengths)) > LINE_LIMIT:
                cause = f"could take {size / 1e6:,.0f} MB, and the limit is {LINE_LIMIT / 1e6:.0f} MB"
                self.refuse(line, f"{cause}: lower beam_size, n_best or max_length")
                self.ids[span] = [[] for _ in lengths]

    def refuse_untranslated(self, found: Mapping[int, Sized]) -> None:
        """Refuses each line for which the constraints ruled out every continuation."""
        if not all(found.values()):
            for line, span in enumerate(self.slices):
                if any(self.ids[index] and not found[index] for index in range(span.start, span.stop)):
                    self.refuse(line, "has no translation that the options allow")


def preprocess_sources(
    model: Model,
    lines: Sequence[str],
    options: DecodeOptions,
    first_line: int = 1,
    threads: int = 1,
    protector: Protector | None = None,
    one_each: bool = False,
) -> Sentences:
    """With `one_each`, a line that text processing would have to divide stays as it is."""
    splits = options.split_sentences and model.spec.reads_sentences
    language = model.spec.source.language if splits else None
    glossary = glossary_of(options.glossary, model.source.config.matching_rules) if options.glossary else None

    def split(line: str) -> list[str]:
        return [line] if language is None else split_sentences(line, language, model.source.clean)

    def protect(line: str) -> Sequence[str | Segment]:
        assert protector
        # A glossary may have the new words as its terms.
        if (simple := protector.read_simply(line)) and (simple is line or not glossary):
            return (simple,)
        segments = protector.segments(line, language, glossary)
        return (line,) if one_each and len(segments) > 1 else segments

    batch = Sentences(options, first_line, is_processed=protector is not None)
    batch.split(lines, protect if protector else split, split)
    batch.tokenize(model.source, split, MAX_SOURCE_TOKENS, threads)
    if options.prefix:
        for span in batch.slices:
            _set_prefix(model, batch, span)
    return batch


def preprocess_targets(model: Model, lines: Sequence[str], sources: Sentences) -> Sentences:
    """The targets share their sources' `errors`."""
    batch = Sentences(sources.options, sources.first_line, "the target of line", errors=sources.errors)
    batch.split(lines, _whole, _whole)
    for index, segment in sources.segments.items():
        batch.sentences[index] = mask_target(model, segment, batch.sentences[index])
    batch.tokenize(model.target, _whole, MAX_OUTPUT_TOKENS)
    return batch


def _whole(line: str) -> list[str]:
    return [line]


def _set_prefix(model: Model, batch: Sentences, line: slice) -> None:
    """The prefix begins the line's first sentence that is not simply copied."""
    prefix = batch.options.prefix
    for index in range(line.start, line.stop):
        if segment := batch.segments.get(index):
            prefix = mask_target(model, segment, prefix, is_whole=False)
        if batch.ids[index]:
            batch.prefixes[index] = _prefix_ids(model, batch.options, prefix)
            return


def _prefix_ids(model: Model, options: DecodeOptions, prefix: str) -> list[int]:
    ids = model.target.encode([prefix])[0]
    if UNKNOWN in ids:
        unknown = model.target.typed_tokens(prefix)[ids.index(UNKNOWN)]
        raise OptionError(f"prefix holds {unknown!r}, which this model cannot write")
    if len(ids) >= options.max_length > 0:
        raise OptionError(f"prefix has {len(ids)} tokens, so max_length must be above that")
    return ids


def check_options(model: Model, options: DecodeOptions, streaming: bool = False) -> None:
    """Refuses options that this model cannot follow, or that contradict each other."""
    if options.needs_attention and not model.spec.has_attention:
        raise OptionError("this model has no attention, which attention, alignments and glossary need")
    if options.prefix:
        if model.spec.target.reverse:
            raise OptionError("this model writes its output from the end, so it cannot take a prefix")
        processing = model.spec.text if options.process_text else None
        # Whether it may hold a span depends on the line.
        _prefix_ids(
            model,
            options,
            span_pattern(processing.copied).sub("", options.prefix) if processing else options.prefix,
        )
    if options.banned_words:
        banned = terms_of(tuple(options.banned_words), model.target.config.matching_rules)
        for text in (options.prefix, *dict(options.glossary).values()):
            if banned.occur_in(text):
                raise OptionError(f"{text!r} is in the prefix or glossary, but holds one of banned_words")
    if streaming and (
        max(options.beam_size, options.n_best) > 1 or options.glossary or model.spec.target.reverse
    ):
        raise OptionError("tokens can be streamed only at beam_size 1, with no glossary or reversed target")
