"""What export and the runtime agree on: the rows of the table of graphs, and the names of their tensors.

docs/bundle.md gives each tensor's shape.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Format = Literal["onnx", "torchscript"]
FORMATS: tuple[Format, ...] = ("onnx", "torchscript")
ROLES = ENCODER, STEP, SEARCH = "encoder", "step", "search"
EXACT = "fp32"

# The encoder's inputs. Its outputs are the manifest's `state`, and memory under any other names.
SOURCE, LENGTHS, SHORTLIST = "source", "lengths", "shortlist"
# The step's inputs, beside the state and the memory.
TOKENS, PARENTS, COUNT = "tokens", "parents", "count"
# The step's outputs, beside the next state.
LOG_PROBS, CANDIDATES, ATTENTION, DISTRIBUTION = "log_probs", "candidates", "attention", "distribution"
# A search graph takes CAP. For each step it returns CHOICES, TOKENS, SUMS and the step's outputs.
CAP, CHOICES, SUMS = "cap", "choices", "sums"
# The state and the memory of our own model family.
STATE = "state"
MEMORY = KEYS, VALUES, MASK = "keys", "values", "mask"

MASKED = -1e4
"""Graphs add this to what must not be chosen. Unlike -inf, it fits fp16 and is safe for TopK on CUDA."""


def next_name(state: str) -> str:
    """Returns the name of the step's output that replaces a state tensor."""
    return f"next_{state}"


class Condition(Struct, frozen=True, omit_defaults=True):
    """The batches that a graph applies to."""

    min_lines: int = 1
    max_lines: int | None = None
    beam_size: int | None = None

    def holds(self, lines: int, beam_size: int) -> bool:
        return self.min_lines <= lines <= (self.max_lines or lines) and self.beam_size in (None, beam_size)


class Graph(Struct, frozen=True, omit_defaults=True):
    """One row of the table. Its values are open strings, so that a later release can add rows."""

    file: str
    role: str
    precision: str
    device: str
    """This is "cpu", "cuda" or "any"."""
    format: str = "onnx"
    when: Condition = Condition()
    weights: str | None = None
    """The graph's external data is in this file."""
    shortlist: str | None = None
    """An encoder takes its SHORTLIST input from the tables in this file."""
    parallel: bool = False
    """The graph's matrix multiplications are large enough to divide among threads."""
    distinct_parents: bool = False
    """The step is faster if its state holds only the rows that PARENTS names."""
    requires: tuple[str, ...] = ()
    """A runtime that lacks one of these features must skip the row. This release knows none."""


def pick(graphs: Iterable[Graph], role: str, lines: int, beam_size: int) -> Graph | None:
    """Returns the first graph with this role that applies to a batch."""
    return next((it for it in graphs if it.role == role and it.when.holds(lines, beam_size)), None)
