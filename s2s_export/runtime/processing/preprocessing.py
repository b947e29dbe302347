"""Splits lines into sentences, tokenizes them, and enforces the limits on input and options."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, field

from s2s_export.errors import InputError, OptionError
from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.memory import LINE_LIMIT, Footprint
from s2s_export.runtime.options import MAX_OUTPUT_TOKENS, MAX_SOURCE_TOKENS, DecodeOptions
from s2s_export.text.lines import MAX_LINE_CHARACTERS
from s2s_export.text.sentences import MAX_SENTENCE_CHARACTERS, split_sentences
from s2s_export.text.terms import terms_of
from s2s_export.text.tokenizers import UNKNOWN, Tokenizer


@dataclass
class Sentences:
    """The sentences of some lines. Every line has at least one."""

    options: DecodeOptions
    first_line: int
    noun: str = "line"
    sentences: list[str] = field(default_factory=list)
    ids: list[list[int]] = field(default_factory=list)
    spans: list[slice] = field(default_factory=list)
    """Each line has one slice of `sentences` and `ids`."""
    errors: dict[int, str] = field(default_factory=dict)
    """With `keep_going`, this says by line index why a line was refused."""

    def refuse(self, line: int, cause: str) -> None:
        message = f"{self.noun} {self.first_line + line} {cause}"
        if not self.options.keep_going:
            raise InputError(f"{message}; --keep-going (keep_going=True) marks such lines and continues")
        self.errors.setdefault(line, message)

    def split(self, lines: Sequence[str], tokenizer: Tokenizer, language: str | None) -> None:
        """Counts characters before anything else reads them, so that a refusal is quick."""
        for index, line in enumerate(lines):
            if not isinstance(line, str):
                kind = type(line).__name__
                raise InputError(f"{self.noun} {self.first_line + index} is {kind}, not a string")
            parts = [line]
            if len(line) > MAX_LINE_CHARACTERS:
                self.refuse(index, f"is longer than {MAX_LINE_CHARACTERS:,} characters")
            elif language is not None:
                parts = split_sentences(line, language, tokenizer.clean)
            if len(line) > MAX_SENTENCE_CHARACTERS and max(map(len, parts)) > MAX_SENTENCE_CHARACTERS:
                self.refuse(index, f"has a sentence longer than {MAX_SENTENCE_CHARACTERS:,} characters")
                parts = [""]
            self.spans.append(slice(len(self.sentences), len(self.sentences) + len(parts)))
            self.sentences += parts

    def tokenize(self, tokenizer: Tokenizer, max_tokens: int, threads: int = 1) -> None:
        self.ids, attends = tokenizer.encode(self.sentences, threads), self.options.reports_attention
        for index, span in enumerate(self.spans):
            # One attention matrix covers a whole line, so with attention the limit is on the line.
            if (count := (sum if attends else max)(map(len, self.ids[span]))) > max_tokens:
                scope = "a line with attention" if attends else "a sentence"
                self.refuse(index, f"has {count:,} tokens, and the limit for {scope} is {max_tokens:,}")
                self.ids[span] = [[] for _ in self.ids[span]]

    def refuse_too_large(self, footprint: Footprint) -> None:
        most_sentences = len(self.ids) - len(self.spans) + 1
        if footprint.of_any_line(max(map(len, self.ids), default=0), most_sentences) <= LINE_LIMIT:
            return  # this is usual, and faster than checking each line
        for line, span in enumerate(self.spans):
            lengths = [len(ids) for ids in self.ids[span]]
            if any(lengths) and (size := footprint.of_line(lengths)) > LINE_LIMIT:
                cause = f"could take {size / 1e6:,.0f} MB, and the limit is {LINE_LIMIT / 1e6:.0f} MB"
                self.refuse(line, f"{cause}: lower beam_size, n_best or max_length")
                self.ids[span] = [[] for _ in lengths]

    def refuse_untranslated(self, decoded: Sequence[Sized]) -> None:
        """Refuses each line for which the constraints ruled out every continuation."""
        if not all(decoded):
            for line, span in enumerate(self.spans):
                if any(ids and not found for ids, found in zip(self.ids[span], decoded[span], strict=True)):
                    self.refuse(line, "has no translation that the options allow")


def preprocess_sources(
    model: Model, lines: Sequence[str], options: DecodeOptions, first_line: int = 1, threads: int = 1
) -> Sentences:
    batch, splits = Sentences(options, first_line), options.split_sentences and model.spec.reads_sentences
    batch.split(lines, model.source, model.spec.source.language if splits else None)
    batch.tokenize(model.source, MAX_SOURCE_TOKENS, threads)
    return batch


def preprocess_targets(
    model: Model, lines: Sequence[str], options: DecodeOptions, first_line: int
) -> Sentences:
    batch = Sentences(options, first_line, "the target of line")
    batch.split(lines, model.target, None)
    batch.tokenize(model.target, MAX_OUTPUT_TOKENS)
    return batch


def check_options(model: Model, options: DecodeOptions, streaming: bool = False) -> None:
    """Refuses options that this model cannot follow, or that contradict each other."""
    if options.needs_attention and not model.spec.has_attention:
        raise OptionError("this model has no attention, which attention, alignments and glossary need")
    if options.prefix:
        ids = model.target.encode([options.prefix])[0]
        if model.spec.target.reverse:
            raise OptionError("this model writes its output from the end, so it cannot take a prefix")
        if UNKNOWN in ids:
            unknown = model.target.typed_tokens(options.prefix)[ids.index(UNKNOWN)]
            raise OptionError(f"prefix holds {unknown!r}, which this model cannot write")
        if len(ids) >= options.max_length > 0:
            raise OptionError(f"prefix has {len(ids)} tokens, so max_length must be above that")
    if options.banned_words:
        banned = terms_of(tuple(options.banned_words), model.target.config.matching_rules)
        for text in (options.prefix, *dict(options.glossary).values()):
            if banned.occur_in(text):
                raise OptionError(f"{text!r} is in the prefix or glossary, but holds one of banned_words")
    if streaming and (
        max(options.beam_size, options.n_best) > 1 or options.glossary or model.spec.target.reverse
    ):
        raise OptionError("tokens can be streamed only at beam_size 1, with no glossary or reversed target")
