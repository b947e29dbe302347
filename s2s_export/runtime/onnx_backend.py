"""The graphs on ONNX Runtime's CPU provider."""

from collections.abc import Mapping

import numpy as np

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import (
    INT8_GRAPHS,
    INT8_WEIGHTS,
    ONNX_GRAPHS,
    SEARCH_GRAPHS,
    SHORTLIST,
    WEIGHTS,
)
from s2s_export.runtime.backend import EVERY_TOKEN, Candidates, Floats, Ids, TokenCounts, Trail, token_counts
from s2s_export.runtime.devices import usable_cores
from s2s_export.runtime.graph_backend import GraphBackend, Memory
from s2s_export.runtime.ort import Session, open_session
from s2s_export.runtime.shortlist import Shortlist

WIDE_STATE = 1024
"""From this width, export moves a step's products with the state ahead of its reordering."""
_LARGE_DECODER = 512


class OnnxBackend(GraphBackend):
    def __init__(
        self,
        encoder: Session,
        step: Session,
        counts: TokenCounts,
        shortlist: Shortlist | None = None,
        searches: Mapping[int, Session] = {},
        lone_encoder: Session | None = None,
    ) -> None:
        """`searches` are by beam size. They and `lone_encoder` serve a batch of one line."""
        super().__init__(counts if shortlist is None else counts._replace(allowed=len(shortlist.common)))
        self._encoder, self._step, self._shortlist, self._searches = encoder, step, shortlist, searches
        self._lone_encoder = lone_encoder or encoder

    def run_encoder(self, source: Ids, lengths: Ids) -> tuple[Floats, Memory]:
        feeds = {"source": source, "lengths": lengths}
        if self._shortlist is not None:
            feeds["shortlist"] = self._shortlist.for_lines(source)
        encoder, names = self._lone_encoder if len(source) == 1 else self._encoder, self._encoder.output_names
        memory = dict(zip(names, encoder.run(names, feeds), strict=True))
        return memory.pop("state"), memory

    def run_step(
        self, tokens: Ids, parents: Ids, count: int, state: Floats, memory: Memory, attention: bool
    ) -> tuple[Floats, Candidates]:
        if state.shape[2] >= WIDE_STATE:  # so that those products skip the rows that nothing continues
            continued, parents = np.unique(parents, return_inverse=True)
            state = state.reshape(-1, 1, state.shape[2]).take(continued, axis=0)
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


def open_onnx(bundle: Bundle, int8: bool, threads: int | None) -> OnnxBackend:
    bundle.path(INT8_WEIGHTS if int8 else WEIGHTS)  # checked here, read by ONNX Runtime
    # A small model's products do not repay sharing out: its threads each take a batch instead.
    large = bundle.spec.architecture["decoder_size"] >= _LARGE_DECODER
    pool = (threads or usable_cores()) if large else 1
    shortlisted = int8 and bundle.manifest.int8 is not None and bundle.manifest.int8.shortlist is not None
    shortlist = Shortlist.load(bundle.path(SHORTLIST)) if shortlisted else None
    searches = {
        beam_size: open_session(bundle.path(name), pool, spin=True, arena=False)
        for beam_size, name in SEARCH_GRAPHS.items()
        if int8 and name in bundle.manifest.files
    }
    paths = [bundle.path(name) for name in (INT8_GRAPHS if int8 else ONNX_GRAPHS)]
    # Batches already have a core each, and lose time to a pool. Only int8 is small enough to open twice.
    apart = bool(searches) and pool > 1
    # Small buffers are quicker from malloc than from an arena that workers share. Large ones are not.
    encoder = open_session(paths[0], 1 if apart else pool)
    step = open_session(paths[1], 1 if apart else pool, arena=not shortlisted)
    lone_encoder = open_session(paths[0], pool, spin=True) if apart else None
    return OnnxBackend(encoder, step, token_counts(bundle), shortlist, searches, lone_encoder)
