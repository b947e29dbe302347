"""Decoding options. Each is declared here once, for Python and for the command line."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral, Real
from types import UnionType
from typing import Any, get_args

from s2s_export.bundle.spec import USUAL_LENGTH_PENALTY, ModelSpec
from s2s_export.errors import OptionError

MAX_SOURCE_TOKENS = 1024
MAX_OUTPUT_TOKENS = 4096
MAX_BEAM_SIZE = 256
MAX_TERMS, MAX_TERM_CHARACTERS = 100_000, 200
_MAX_BANNED_WITH_A_SHORTLIST = 32
_OWN = " Default: the model's own."


def _option(default: Any, help: str, lowest: float = 0, highest: float = 1) -> Any:
    return field(default=default, metadata={"help": help, "range": (lowest, highest)})


@dataclass(frozen=True, kw_only=True)
class DecodeOptions:
    beam_size: int = _option(5, "The number of hypotheses kept for each line; 1 is greedy.", 1, MAX_BEAM_SIZE)
    n_best: int = _option(1, "The number of translations returned for each line.", 1, MAX_BEAM_SIZE)
    length_penalty: float | None = _option(
        None, "Divide the summed log-probability by length ** this." + _OWN, 0, 10
    )
    stop_early: bool | None = _option(None, "End the search once the n best hypotheses have finished." + _OWN)
    min_length: int = _option(0, "The minimum number of output tokens.", 0, MAX_OUTPUT_TOKENS - 1)
    max_length: int = _option(0, "The maximum number of output tokens; 0 is automatic.", 0, MAX_OUTPUT_TOKENS)

    prefix: str = _option("", "Begin each translation with this text.", highest=MAX_OUTPUT_TOKENS)
    banned_words: Sequence[str] = _option((), "Never write this word or phrase. The flag may be repeated.")
    no_repeat_ngram_size: int = _option(0, "Forbid repeating an n-gram of this size.", 0, MAX_OUTPUT_TOKENS)
    glossary: Mapping[str, str] | Sequence[tuple[str, str]] = _option((), "Translate these terms as given.")

    sample: bool = _option(False, "Sample each token at random. Implied by top-k, top-p and temperature.")
    top_k: int = _option(0, "Sample from the k likeliest tokens; 0 is all.", 0, 1_000_000)
    top_p: float = _option(1.0, "Sample from the likeliest tokens whose probabilities sum to p.", 1e-6, 1)
    temperature: float = _option(1.0, "Divide the log-probabilities by this before sampling.", 1e-3, 100)
    seed: int | None = _option(None, "Make a line's samples repeatable, in any batch.", 0, 2**64 - 1)

    attention: bool = _option(False, "Also return the attention weights.")
    alignments: bool = _option(False, "Also return the source word that each output word aligns to.")
    split_sentences: bool = _option(True, "Translate a paragraph sentence by sentence.")
    process_text: bool = _option(True, "Copy spans such as URLs, restore case, and cut long sentences.")
    keep_going: bool = _option(
        False, "Report and skip a line that cannot be translated, instead of stopping."
    )
    batch_size: int = _option(0, "The maximum number of lines in a batch; 0 is automatic.", 0, 4096)

    def __post_init__(self) -> None:
        self._validate(list(_FIELDS))

    def changed(self, changes: Mapping[str, Any]) -> DecodeOptions:
        """Works like dataclasses.replace, but is faster, because it checks only what changed."""
        if not changes:
            return self
        if unknown := changes.keys() - _FIELDS.keys():
            raise OptionError(f"unknown option {min(unknown)}: the options are {', '.join(_FIELDS)}")
        copy = object.__new__(DecodeOptions)
        vars(copy).update(vars(self), **changes)
        copy._validate(changes)
        return copy

    def for_model(self, spec: ModelSpec) -> DecodeOptions:
        """Returns these options with the model's own defaults for those that are None."""
        own: dict[str, Any] = {}
        if self.length_penalty is None and spec.length_penalty != USUAL_LENGTH_PENALTY:
            own["length_penalty"] = spec.length_penalty
        if self.stop_early is None and spec.stop_early:
            own["stop_early"] = True
        return self.changed(own)

    @property
    def length_exponent(self) -> float:
        return USUAL_LENGTH_PENALTY if self.length_penalty is None else self.length_penalty

    @property
    def samples(self) -> bool:
        return self.sample or self.top_k > 0 or self.top_p < 1 or self.temperature != 1

    @property
    def reports_attention(self) -> bool:
        return self.attention or self.alignments

    @property
    def needs_attention(self) -> bool:
        return self.reports_attention or bool(self.glossary)

    @property
    def rules_out_tokens(self) -> bool:
        return bool(self.min_length or self.banned_words or self.no_repeat_ngram_size)

    @property
    def needs_whole_vocabulary(self) -> bool:
        return bool(self.prefix) or self.samples or len(self.banned_words) > _MAX_BANNED_WITH_A_SHORTLIST

    def cap(self, spec: ModelSpec, source: int, prefix: int) -> int:
        """Returns the maximum output length, given the lengths of the source and the prefix."""
        usual = spec.length_cap.for_source(source) + max(prefix, self.min_length)
        return self.max_length or min(usual, MAX_OUTPUT_TOKENS)

    def score(self, summed_log_probs: float, length: int) -> float:
        return float(summed_log_probs / length**self.length_exponent)

    def _validate(self, names: Iterable[str]) -> None:
        values = vars(self)
        for name in names:
            values[name] = _checked(name, values[name])
        if self.n_best > self.beam_size and not self.samples:
            raise OptionError(f"n_best ({self.n_best}) cannot exceed beam_size ({self.beam_size})")
        if self.min_length >= self.max_length > 0:
            raise OptionError(f"min_length ({self.min_length}) must be below max_length ({self.max_length})")


def value_type(option: Field[Any]) -> Any:
    """Returns the option's type without None."""
    return get_args(option.type)[0] if isinstance(option.type, UnionType) else option.type


def _checked(name: str, value: Any) -> Any:
    """Collections come back as tuples, which nobody can change later."""
    option = _FIELDS[name]
    lowest, highest = option.metadata["range"]
    if name == "banned_words":
        return _terms(name, value, "a list of strings")
    if name == "glossary":
        return _glossary(value)
    if option.type is str:
        fits = isinstance(value, str) and len(value) <= highest
        wanted = f"a string of at most {highest} characters"
    else:
        given = value_type(option)
        kind, words = (Real, "a number") if given is float else (Integral, "a whole number")
        fits = (isinstance(value, kind) and lowest <= value <= highest) or value is option.default
        wanted = "True or False" if given is bool else f"{words} from {lowest} to {highest}"
    if not fits:
        raise OptionError(f"{name} must be {wanted}, not {repr(value)[:60]}")
    return value


def _terms(name: str, values: Any, wanted: str) -> tuple[str, ...]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise OptionError(f"{name} must be {wanted}, not {type(values).__name__}")
    terms = tuple(values)
    if len(terms) > MAX_TERMS:
        raise OptionError(f"{name} may have {MAX_TERMS:,} terms, not {len(terms):,}")
    for term in terms:
        if not isinstance(term, str) or not term.strip() or len(term) > MAX_TERM_CHARACTERS:
            raise OptionError(
                f"{name} takes texts of 1 to {MAX_TERM_CHARACTERS} characters, not {repr(term)[:60]}"
            )
    return tuple(" ".join(term.split()) for term in terms)


def _glossary(value: Any) -> tuple[tuple[str, str], ...]:
    pairs = list(value.items()) if isinstance(value, Mapping) else value
    sequence = (list, tuple)
    if not (isinstance(pairs, sequence) and all(isinstance(it, sequence) and len(it) == 2 for it in pairs)):
        raise OptionError("glossary must be a mapping from source terms to target terms")
    sides = (_terms("glossary", [pair[side] for pair in pairs], "") for side in (0, 1))
    entries: dict[str, str] = {}
    for source, target in zip(*sides, strict=True):
        if entries.setdefault(source, target) != target:
            raise OptionError(f"glossary gives {source!r} two targets: {entries[source]!r} and {target!r}")
    return tuple(entries.items())


_FIELDS = {option.name: option for option in fields(DecodeOptions)}
DEFAULT_OPTIONS = DecodeOptions()
