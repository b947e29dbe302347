"""Lines to sentences of ids, within the limits."""

from collections.abc import Callable, Sequence, Sized
from typing import NamedTuple

from s2s_export.errors import InputError
from s2s_export.runtime.backend import Model
from s2s_export.runtime.memory import LINE_LIMIT, Footprint
from s2s_export.runtime.options import MAX_OUTPUT_TOKENS, MAX_SOURCE_TOKENS, DecodeOptions
from s2s_export.text.lines import MAX_LINE_CHARACTERS
from s2s_export.text.sentences import MAX_SENTENCE_CHARACTERS, split_sentences
from s2s_export.text.tokenizers import Tokenizer


class Read(NamedTuple):
    sentences: list[str]
    ids: list[list[int]]
    spans: list[slice]
    """Each line's sentences. Every line has at least one."""
    faults: dict[int, str]
    """By line index, the limit that it is past. Its sentences have no ids."""
    fault: Callable[[int, str], str]
    """From a line's index and a cause to the message, unless it raises that."""

    def refuse_too_large(self, footprint: Footprint) -> None:
        most_sentences = len(self.ids) - len(self.spans) + 1
        if footprint.of_any_line(max(map(len, self.ids), default=0), most_sentences) <= LINE_LIMIT:
            return  # as is usual, and quicker to tell than for each line
        for line, span in enumerate(self.spans):
            lengths = [len(ids) for ids in self.ids[span]]
            if any(lengths) and (size := footprint.of_line(lengths)) > LINE_LIMIT:
                cause = f"could take {size / 1e6:,.0f} MB, and the limit is {LINE_LIMIT / 1e6:.0f} MB"
                self.faults[line] = self.fault(line, f"{cause}: lower beam_size, n_best or max_length")
                self.ids[span] = [[] for _ in lengths]

    def mark_unsolved(self, decoded: Sequence[Sized]) -> None:
        """Controls can veto every way on."""
        if not all(decoded):
            for line, span in enumerate(self.spans):
                if any(ids and not found for ids, found in zip(self.ids[span], decoded[span], strict=True)):
                    self.faults[line] = self.fault(line, "has no translation that the options allow")


def read_sources(
    model: Model, lines: Sequence[str], options: DecodeOptions, first_number: int, threads: int
) -> Read:
    splits = options.split_sentences and model.spec.reads_sentences
    language = model.spec.source.language if splits else None
    return _Reader(model.source, MAX_SOURCE_TOKENS, "line", first_number, options).read(
        lines, language, threads
    )


def read_targets(model: Model, lines: Sequence[str], options: DecodeOptions, first_number: int) -> Read:
    return _Reader(model.target, MAX_OUTPUT_TOKENS, "the target of line", first_number, options).read(lines)


class _Reader(NamedTuple):
    tokenizer: Tokenizer
    most_tokens: int
    noun: str
    first_number: int
    options: DecodeOptions

    def read(self, lines: Sequence[str], language: str | None = None, threads: int = 1) -> Read:
        """Characters are counted before anything reads them, so that a refusal is quick."""
        sentences: list[str] = []
        spans, faults = [], {}
        for index, line in enumerate(lines):
            if not isinstance(line, str):
                raise InputError(f"{self._name(index)} is {type(line).__name__}, not a string")
            parts = [line]
            if len(line) > MAX_LINE_CHARACTERS:
                faults[index] = self._fault(index, f"is longer than {MAX_LINE_CHARACTERS:,} characters")
            elif language is not None:
                parts = split_sentences(line, language, self.tokenizer.clean)
            if len(line) > MAX_SENTENCE_CHARACTERS and max(map(len, parts)) > MAX_SENTENCE_CHARACTERS:
                fault = f"has a sentence longer than {MAX_SENTENCE_CHARACTERS:,} characters"
                faults[index], parts = faults.get(index) or self._fault(index, fault), [""]
            spans.append(slice(len(sentences), len(sentences) + len(parts)))
            sentences += parts

        ids = self.tokenizer.encode(sentences, threads)
        attends = self.options.reports_attention
        for index, span in enumerate(spans):
            # One attention matrix covers a whole line, so there the limit is on the line.
            count = (sum if attends else max)(map(len, ids[span]))
            if count > self.most_tokens:
                scope = "a line with attention" if attends else "a sentence"
                faults[index] = self._fault(
                    index, f"has {count:,} tokens, and the limit for {scope} is {self.most_tokens:,}"
                )
                ids[span] = [[] for _ in ids[span]]
        return Read(sentences, ids, spans, faults, self._fault)

    def _fault(self, index: int, cause: str) -> str:
        message = f"{self._name(index)} {cause}"
        if not self.options.keep_going:
            raise InputError(f"{message}; --keep-going (keep_going=True) marks such lines and carries on")
        return message

    def _name(self, index: int) -> str:
        return f"{self.noun} {self.first_number + index}"
