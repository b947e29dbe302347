"""The graphs on ONNX Runtime's CPU provider."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from s2s_export.runtime.backend import EVERY_TOKEN, Candidates, Floats, Ids, TokenCounts, Trail
from s2s_export.runtime.graph_backend import GraphBackend, Memory
from s2s_export.runtime.ort import Session
from s2s_export.runtime.shortlist import Shortlist

WIDE_STATE = 1024
"""From this width, export moves a step's products with the state ahead of its reordering."""


class OnnxBackend(GraphBackend):
    def __init__(
        self,
        encoder: Session,
        step: Session,
        counts: TokenCounts,
        shortlist: Shortlist | None = None,
        searches: Mapping[int, Session] = {},
    ) -> None:
        """`searches` are by beam size, and serve one line."""
        super().__init__(counts if shortlist is None else counts._replace(allowed=len(shortlist.common)))
        self._encoder, self._step, self._shortlist, self._searches = encoder, step, shortlist, searches

    def run_encoder(self, source: Ids, lengths: Ids) -> tuple[Floats, Memory]:
        feeds = {"source": source, "lengths": lengths}
        if self._shortlist is not None:
            feeds["shortlist"] = self._shortlist.for_lines(source)
        names = self._encoder.output_names
        memory = dict(zip(names, self._encoder.run(names, feeds), strict=True))
        return memory.pop("state"), memory

    def run_step(
        self, tokens: Ids, parents: Ids, count: int, state: Floats, memory: Memory, attention: bool
    ) -> tuple[Floats, Candidates]:
        if state.shape[2] >= WIDE_STATE:  # so that those products skip the rows that nothing continues
            state, parents = _continued_rows(state.reshape(-1, 1, state.shape[2]), parents)
        feeds = {"tokens": tokens, "parents": parents, "state": state, **memory}
        [state], candidates = self._run(feeds, ["next_state"], count, attention)
        return state, candidates

    def _run(
        self, feeds: Memory, states: list[str], count: int, attention: bool
    ) -> tuple[list[Floats], Candidates]:
        unsorted = count == EVERY_TOKEN and "distribution" in self._step.output_names
        feeds["count"] = np.array([1 if unsorted else self.counts.limit(count)], np.int64)
        wanted = ["distribution" if unsorted else "log_probs", "candidates", *["attention"] * attention]
        found = self._step.run(states + wanted, feeds)
        log_probs, candidates, *weights = found[len(states) :]
        return found[: len(states)], Candidates(
            log_probs, candidates[..., :0] if unsorted else candidates, *weights
        )

    def run_search(
        self, beam_size: int, cap: int, state: Floats, memory: Memory, attention: bool
    ) -> Trail | None:
        search = self._searches.get(beam_size)
        if search is None or (attention and "attention" not in search.output_names):
            return None
        feeds = {"cap": np.array(cap, np.int64), "state": state, **memory}
        choices, tokens, sums, *candidates = search.run(search.output_names, feeds)
        return Trail(choices, tokens, sums, Candidates(*candidates))


class GreedyBackend(OnnxBackend):
    """For a beam of 1. The state's parts are kept and moved with the memory, so they need no parents."""

    def __init__(
        self, encoder: Session, step: Session, counts: TokenCounts, shortlist: Shortlist | None = None
    ) -> None:
        super().__init__(encoder, step, counts, shortlist)
        self._widths = {
            part.name: part.shape[2] for part in step.get_inputs() if part.name.startswith("state")
        }
        self._next_parts = [f"next_{name}" for name in self._widths]

    def run_encoder(self, source: Ids, lengths: Ids) -> tuple[Floats, Memory]:
        state, memory = super().run_encoder(source, lengths)
        parts = np.split(state, list(accumulate(self._widths.values()))[:-1], axis=2)
        return state, memory | {name: part.copy() for name, part in zip(self._widths, parts, strict=True)}

    def run_step(
        self, tokens: Ids, parents: Ids, count: int, state: Floats, memory: Memory, attention: bool
    ) -> tuple[Floats, Candidates]:
        parts, candidates = self._run({"tokens": tokens, **memory}, self._next_parts, count, attention)
        memory.update(zip(self._widths, parts, strict=True))
        return state, candidates


def _continued_rows(state: Floats, parents: Ids) -> tuple[Floats, Ids]:
    """As np.unique would give them, in a fraction of its time."""
    continued = np.bincount(parents.ravel()).nonzero()[0]
    if len(continued) == len(state):
        return state, parents
    return state.take(continued, axis=0), continued.searchsorted(parents)
