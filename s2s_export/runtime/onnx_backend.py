"""The graphs on ONNX Runtime's CPU provider."""

from collections.abc import Callable, Mapping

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
        encoder: Callable[[int], Session],
        step: Session,
        counts: TokenCounts,
        shortlist: Shortlist | None = None,
        searches: Mapping[int, Session] = {},
    ) -> None:
        """`encoder` is by a batch's number of lines. `searches` are by beam size, and serve one line."""
        super().__init__(counts if shortlist is None else counts._replace(allowed=len(shortlist.common)))
        self._encoder, self._step, self._shortlist, self._searches = encoder, step, shortlist, searches

    def run_encoder(self, source: Ids, lengths: Ids) -> tuple[Floats, Memory]:
        feeds = {"source": source, "lengths": lengths}
        if self._shortlist is not None:
            feeds["shortlist"] = self._shortlist.for_lines(source)
        encoder = self._encoder(len(source))
        memory = dict(zip(encoder.output_names, encoder.run(encoder.output_names, feeds), strict=True))
        return memory.pop("state"), memory

    def run_step(
        self, tokens: Ids, parents: Ids, count: int, state: Floats, memory: Memory, attention: bool
    ) -> tuple[Floats, Candidates]:
        if state.shape[2] >= WIDE_STATE:  # so that those products skip the rows that nothing continues
            state, parents = _continued_rows(state, parents)
        unsorted = count == EVERY_TOKEN and "distribution" in self._step.output_names
        feeds = {
            "tokens": tokens,
            "parents": parents,
            "count": np.array([1 if unsorted else self.counts.limit(count)], np.int64),
            "state": state,
            **memory,
        }
        wanted = [
            "next_state",
            "distribution" if unsorted else "log_probs",
            "candidates",
            *["attention"] * attention,
        ]
        state, log_probs, candidates, *weights = self._step.run(wanted, feeds)
        return state, Candidates(log_probs, candidates[..., :0] if unsorted else candidates, *weights)

    def run_search(
        self, beam_size: int, cap: int, state: Floats, memory: Memory, attention: bool
    ) -> Trail | None:
        search = self._searches.get(beam_size)
        if search is None or (attention and "attention" not in search.output_names):
            return None
        feeds = {"cap": np.array(cap, np.int64), "state": state, **memory}
        choices, tokens, sums, *candidates = search.run(search.output_names, feeds)
        return Trail(choices, tokens, sums, Candidates(*candidates))


def _continued_rows(state: Floats, parents: Ids) -> tuple[Floats, Ids]:
    """As np.unique would give them, in a fraction of its time."""
    if parents.shape[1] == 1 and state.shape[:2] == parents.shape:  # a greedy step in which no line ended
        return state, parents
    state = state.reshape(-1, 1, state.shape[2])
    continued = np.bincount(parents.ravel()).nonzero()[0]
    if len(continued) == len(state):
        return state, parents
    return state.take(continued, axis=0), continued.searchsorted(parents)
