"""Runs graphs on ONNX Runtime's CPU provider."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from s2s_export.bundle import contract
from s2s_export.bundle.contract import Graph
from s2s_export.bundle.folder import Bundle
from s2s_export.runtime.backends.devices import usable_cores
from s2s_export.runtime.backends.protocol import (
    EVERY_TOKEN,
    Candidates,
    Decoding,
    Ids,
    SearchSteps,
    TokenCounts,
    shrink_lines,
    token_counts,
)
from s2s_export.runtime.backends.session import Session, open_session
from s2s_export.runtime.backends.shortlist import Shortlist
from s2s_export.runtime.options import DecodeOptions

_STEP_OUTPUTS = contract.LOG_PROBS, contract.CANDIDATES, contract.ATTENTION


@dataclass
class OnnxBackend:
    """One encoder with one step graph."""

    encoder: Session
    step: Session
    counts: TokenCounts
    shortlist: Shortlist | None = None
    search: Session | None = None
    state_names: Sequence[str] = (contract.STATE,)
    distinct_parents: bool = False

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        feeds, counts = {contract.SOURCE: source, contract.LENGTHS: lengths}, self.counts
        if self.shortlist is not None:
            feeds[contract.SHORTLIST] = self.shortlist.for_lines(source)
            counts = counts._replace(allowed=len(self.shortlist.common))
        names = self.encoder.output_names
        memory = dict(zip(names, self.encoder.run(names, feeds), strict=True))
        return OnnxDecoding(self, counts, memory, options.attention)


class OnnxDecoding(Decoding):
    def __init__(self, graphs: OnnxBackend, counts: TokenCounts, encoded: dict[str, Any], attention: bool):
        self._graphs, self._counts, self._memory = graphs, counts, encoded
        self._state = {name: encoded.pop(name) for name in graphs.state_names}
        self._next_state = [contract.next_name(name) for name in self._state]
        self._outputs = list(_STEP_OUTPUTS if attention else _STEP_OUTPUTS[:2])

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        step, state, outputs = self._graphs.step, self._state, self._outputs
        if self._graphs.distinct_parents:
            used = np.bincount(parents.ravel()).nonzero()[0]  # much faster than np.unique
            state = {name: it.reshape(-1, 1, *it.shape[2:]).take(used, 0) for name, it in state.items()}
            parents = used.searchsorted(parents)
        if unsorted := count == EVERY_TOKEN and contract.DISTRIBUTION in step.output_names:
            outputs, count = [contract.DISTRIBUTION, *outputs[1:]], 1
        limit = np.array([self._counts.limit(count)], np.int64)
        feeds = {contract.TOKENS: tokens, contract.PARENTS: parents, contract.COUNT: limit}
        found = step.run(self._next_state + outputs, feeds | state | self._memory)
        self._state = dict(zip(state, found, strict=False))
        log_probs, best, *attention = found[len(state) :]
        return Candidates(log_probs, best[..., :0] if unsorted else best, *attention)

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        # The state stays as it is, because the next parents select from it.
        self._memory = {name: shrink_lines(it, size, holes, movers) for name, it in self._memory.items()}

    def search_in_graph(self, cap: int) -> SearchSteps | None:
        search = self._graphs.search
        if search is None or self._outputs[-1] not in search.output_names:  # it may lack the attention
            return None
        feeds = {contract.CAP: np.array(cap, np.int64)} | self._state | self._memory
        outputs = [contract.CHOICES, contract.TOKENS, contract.SUMS, *self._outputs]
        choices, tokens, sums, *candidates = search.run(outputs, feeds)
        return SearchSteps(choices, tokens, sums, Candidates(*candidates))


class TableBackend:
    """Picks each batch's graphs from rows of a bundle's table, and opens a graph when it is first picked."""

    def __init__(self, bundle: Bundle, graphs: list[Graph], threads: int | None = None) -> None:
        self._graphs, self._counts, self._state_names = graphs, token_counts(bundle), bundle.manifest.state
        self._loaded = {graph: bundle.load(graph) for graph in graphs}
        self._shortlists = {it: Shortlist.load(bundle.read(it.shortlist)) for it in graphs if it.shortlist}
        self._threads, self._lock = threads, Lock()
        self._sessions: dict[Graph, Session] = {}
        self._picked: dict[tuple[int, int], OnnxBackend] = {}
        self.pick(lines=1, beam_size=0)  # so that a graph that cannot load fails now

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        if (key := (len(source), options.beam_size)) not in self._picked:  # picking shows in one line's time
            self._picked[key] = self.pick(*key)
        return self._picked[key].encode(source, lengths, options)

    def pick(self, lines: int, beam_size: int) -> OnnxBackend:
        encoder, step, search = (contract.pick(self._graphs, it, lines, beam_size) for it in contract.ROLES)
        assert encoder and step
        return OnnxBackend(
            self._session(encoder),
            self._session(step),
            self._counts,
            self._shortlists.get(encoder),
            search and self._session(search),
            self._state_names,
            step.distinct_parents,
        )

    def _session(self, graph: Graph) -> Session:
        with self._lock:
            if graph not in self._sessions:
                self._sessions[graph] = open_session(
                    self._loaded[graph],
                    (self._threads or usable_cores()) if graph.parallel else 1,
                    spin=graph.when.max_lines == 1,  # in a batch, spinning takes cores from other batches
                    arena=graph.role != contract.SEARCH,  # malloc is faster for one line's small buffers
                )
            return self._sessions[graph]
