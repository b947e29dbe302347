"""Decoding options. Each is declared here once, for Python and for the command line."""

from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from s2s_export.errors import OptionError

MAX_SOURCE_TOKENS = 1024
MAX_OUTPUT_TOKENS = 4096
MAX_BEAM_SIZE = 256


def _option(default: Any, help: str, lowest: float = 0, highest: float = 1) -> Any:
    return field(default=default, metadata={"help": help, "range": (lowest, highest)})


@dataclass(frozen=True, kw_only=True)
class DecodeOptions:
    beam_size: int = _option(5, "Prefixes kept for each line; 1 is greedy.", 1, MAX_BEAM_SIZE)
    n_best: int = _option(1, "Translations returned for each line.", 1, MAX_BEAM_SIZE)
    length_penalty: float = _option(1.0, "A translation scores sum / length ** this.", 0, 10)
    max_length: int = _option(0, "Most output tokens; 0 follows the line's length.", 0, MAX_OUTPUT_TOKENS)
    batch_size: int = _option(0, "Lines decoded together; 0 follows the beam size.", 0, 4096)
    attention: bool = _option(False, "Also return the attention weights.")
    split_sentences: bool = _option(True, "Translate a paragraph sentence by sentence.")
    keep_going: bool = _option(False, "Mark a line that is past a limit, and carry on.")

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            lowest, highest = option.metadata["range"]
            kind, words = (Real, "a number") if option.type is float else (Integral, "a whole number")
            if not isinstance(value, kind) or not lowest <= value <= highest:
                wanted = "True or False" if option.type is bool else f"{words} from {lowest} to {highest}"
                raise OptionError(f"{option.name} must be {wanted}, not {value!r}")
        if self.n_best > self.beam_size:
            raise OptionError(f"n_best ({self.n_best}) cannot exceed beam_size ({self.beam_size})")

    def score(self, summed_log_probs: float, length: int) -> float:
        return float(summed_log_probs / length**self.length_penalty)

    def changed(self, changes: dict[str, Any]) -> "DecodeOptions":
        if not changes:
            return self
        if unknown := changes.keys() - vars(self).keys():
            raise OptionError(f"unknown option {min(unknown)}: the options are {', '.join(vars(self))}")
        return replace(self, **changes)


DEFAULT_OPTIONS = DecodeOptions()
