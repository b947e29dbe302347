"""The graphs on ONNX Runtime's CPU provider."""

from collections.abc import Callable, Mapping
from threading import Lock

import numpy as np

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import (
    CPU_GRAPHS,
    INT8_GRAPHS,
    INT8_WEIGHTS,
    ONNX_GRAPHS,
    SEARCH_GRAPHS,
    SHORTLIST,
    WEIGHTS,
)
from s2s_export.errors import BundleError
from s2s_export.runtime.backend import EVERY_TOKEN, Candidates, Floats, Ids, TokenCounts, Trail, token_counts
from s2s_export.runtime.devices import usable_cores
from s2s_export.runtime.graph_backend import GraphBackend, Memory
from s2s_export.runtime.ort import Session, open_session
from s2s_export.runtime.shortlist import Shortlist

WIDE_STATE = 1024
"""From this width, export moves a step's products with the state ahead of its reordering."""
_LARGE_DECODER = 512
FEWEST_LINES_FOR_A_SCAN = 8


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
            state, parents = _continued_rows(state.reshape(-1, 1, state.shape[2]), parents)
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
    continued = np.bincount(parents.ravel()).nonzero()[0]
    if len(continued) == len(state):
        return state, parents
    return state.take(continued, axis=0), continued.searchsorted(parents)


def open_int8(bundle: Bundle, threads: int | None) -> OnnxBackend:
    bundle.path(INT8_WEIGHTS)  # checked here, read by ONNX Runtime
    pool = _pool_size(bundle, threads)
    shortlisted = bundle.manifest.int8 is not None and bundle.manifest.int8.shortlist is not None
    shortlist = Shortlist.load(bundle.path(SHORTLIST)) if shortlisted else None
    searches = {
        beam_size: open_session(bundle.path(name), pool, spin=True, arena=False)
        for beam_size, name in SEARCH_GRAPHS.items()
        if name in bundle.manifest.files
    }
    paths = [bundle.path(name) for name in INT8_GRAPHS]
    # Batches already have a core each, and lose time to a pool. Only int8 is small enough to open twice.
    apart = bool(searches) and pool > 1
    # Small buffers are quicker from malloc than from an arena that workers share. Large ones are not.
    encoder = open_session(paths[0], 1 if apart else pool)
    step = open_session(paths[1], 1 if apart else pool, arena=not shortlisted)
    lone_encoder = open_session(paths[0], pool, spin=True) if apart else encoder
    return OnnxBackend(
        lambda lines: lone_encoder if lines == 1 else encoder, step, token_counts(bundle), shortlist, searches
    )


def exact_graphs(bundle: Bundle) -> tuple[str, str]:
    """The encoder and the step that are quickest for a batch on a CPU."""
    encoder, step = (
        name if name in bundle.manifest.files else plain
        for name, plain in zip(CPU_GRAPHS, ONNX_GRAPHS, strict=True)
    )
    return encoder, step


def open_exact(bundle: Bundle, threads: int | None, only: tuple[str, str] | None = None) -> OnnxBackend:
    """`only` names an encoder and a step to run whatever the batch."""
    bundle.path(WEIGHTS)  # checked here, read by ONNX Runtime
    pool, (batch_graph, step_graph) = _pool_size(bundle, threads), only or exact_graphs(bundle)
    first_graph = batch_graph if only else ONNX_GRAPHS[0]
    encoder, step = (open_session(bundle.path(name), pool) for name in (first_graph, step_graph))
    if batch_graph == first_graph:
        return OnnxBackend(lambda _: encoder, step, token_counts(bundle))
    return OnnxBackend(_TwoEncoders(bundle, encoder, pool), step, token_counts(bundle))


class _TwoEncoders:
    """The one with a table takes time and memory to open, which a caller of single lines never spends."""

    def __init__(self, bundle: Bundle, plain: Session, pool: int) -> None:
        bundle.path(CPU_GRAPHS[0])
        self._bundle, self._plain, self._pool, self._lock = bundle, plain, pool, Lock()
        self._with_table: Session | None = None

    def __call__(self, lines: int) -> Session:
        if lines < FEWEST_LINES_FOR_A_SCAN:
            return self._plain
        with self._lock:
            self._with_table = self._with_table or self._open()
        return self._with_table

    def _open(self) -> Session:
        try:
            graph, _ = map(self._bundle.path, (CPU_GRAPHS[0], WEIGHTS))
        except BundleError:  # the folder has been replaced or removed since, and the open model still serves
            return self._plain
        return open_session(graph, self._pool)


def _pool_size(bundle: Bundle, threads: int | None) -> int:
    """A small model's products do not repay sharing out: its threads each take a batch instead."""
    large = bundle.spec.architecture["decoder_size"] >= _LARGE_DECODER
    return (threads or usable_cores()) if large else 1
