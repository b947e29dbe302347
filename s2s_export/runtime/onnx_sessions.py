"""Which of a bundle's graphs a CPU opens, and with how many threads."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import (
    CPU_GRAPHS,
    GREEDY_STEP,
    INT8_GRAPHS,
    INT8_GREEDY_STEP,
    INT8_WEIGHTS,
    ONNX_GRAPHS,
    SEARCH_GRAPHS,
    SHORTLIST,
    WEIGHTS,
)
from s2s_export.errors import BundleError
from s2s_export.runtime.backend import Backend, Decoding, Ids, token_counts
from s2s_export.runtime.devices import usable_cores
from s2s_export.runtime.onnx_backend import GreedyBackend, OnnxBackend
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.ort import Session, open_session
from s2s_export.runtime.shortlist import Shortlist

_LARGE_DECODER = 512
FEWEST_LINES_FOR_A_BATCH = 8


def open_int8(bundle: Bundle, threads: int | None) -> Backend:
    pool, counts = _pool_size(bundle, threads), token_counts(bundle)
    shortlisted = bundle.manifest.int8 is not None and bundle.manifest.int8.shortlist is not None
    shortlist = Shortlist.load(bundle.path(SHORTLIST)) if shortlisted else None
    names = {size: name for size, name in SEARCH_GRAPHS.items() if name in bundle.manifest.files}
    # Batches already have a core each, and lose time to a pool. Only int8 is small enough to open twice.
    apart = bool(names) and pool > 1
    # Small buffers are quicker from malloc than from an arena that workers share. Large ones are not.
    open_step = partial(open_session, threads=1 if apart else pool, arena=not shortlisted)
    later = _OnDemand(bundle, INT8_WEIGHTS, [INT8_GREEDY_STEP], open_step)
    searches = {
        size: open_session(bundle.path(name), pool, spin=True, arena=False) for size, name in names.items()
    }
    encoder_path, step_path = map(bundle.path, INT8_GRAPHS)
    encoder, step = open_session(encoder_path, 1 if apart else pool), open_step(step_path)
    lone_encoder = open_session(encoder_path, pool, spin=True) if apart else encoder
    alone = OnnxBackend(lone_encoder, step, counts, shortlist, searches)

    def choose(lines: int, greedy: bool) -> Backend:
        if greedy and lines >= FEWEST_LINES_FOR_A_BATCH and (greedy_step := later.get(INT8_GREEDY_STEP)):
            return GreedyBackend(encoder, greedy_step, counts, shortlist)
        return alone if lines == 1 else OnnxBackend(encoder, step, counts, shortlist)

    return _Choice(choose)


def open_exact(bundle: Bundle, threads: int | None, always_batches: bool = False) -> Backend:
    """With `always_batches`, even one line runs on the graphs for batches."""
    open_graph, counts = partial(open_session, threads=_pool_size(bundle, threads)), token_counts(bundle)
    later = _OnDemand(bundle, WEIGHTS, [CPU_GRAPHS[0], GREEDY_STEP], open_graph)
    step_name = CPU_GRAPHS[1] if CPU_GRAPHS[1] in bundle.manifest.files else ONNX_GRAPHS[1]
    plain_encoder, step = (open_graph(bundle.path(name)) for name in (ONNX_GRAPHS[0], step_name))
    few = OnnxBackend(plain_encoder, step, counts)

    def choose(lines: int, greedy: bool) -> Backend:
        if lines < FEWEST_LINES_FOR_A_BATCH and not always_batches:
            return few
        encoder = later.get(CPU_GRAPHS[0]) or plain_encoder
        if greedy and (greedy_step := later.get(GREEDY_STEP)):
            return GreedyBackend(encoder, greedy_step, counts)
        return OnnxBackend(encoder, step, counts)

    return _Choice(choose)


def open_plain(bundle: Bundle) -> Backend:
    """The two graphs that CUDA and other programs run."""
    encoder, step = (open_session(bundle.path(name), _pool_size(bundle, None)) for name in ONNX_GRAPHS)
    return OnnxBackend(encoder, step, token_counts(bundle))


class _Choice(NamedTuple):
    choose: Callable[[int, bool], Backend]
    """By a batch's number of lines, and whether it is greedy."""

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        return self.choose(len(source), options.beam_size == 1).encode(source, lengths, options)


class _OnDemand:
    """Graphs for batches take time and memory to open, which a caller of single lines never spends."""

    def __init__(
        self, bundle: Bundle, weights: str, names: list[str], open_graph: Callable[[Path], Session]
    ) -> None:
        self._bundle, self._weights, self._open_graph, self._lock = bundle, weights, open_graph, Lock()
        self._opened: dict[str, Session] = {name: None for name in names if name not in bundle.manifest.files}
        for name in {weights, *names} - self._opened.keys():
            bundle.path(name)  # checked here, read by ONNX Runtime

    def get(self, name: str) -> Session | None:
        with self._lock:
            if name not in self._opened:
                self._opened[name] = self._open(name)
            return self._opened[name]

    def _open(self, name: str) -> Session | None:
        try:
            graph, _ = map(self._bundle.path, (name, self._weights))
        except BundleError:  # the folder has been replaced or removed since, and the open model still serves
            return None
        return self._open_graph(graph)


def _pool_size(bundle: Bundle, threads: int | None) -> int:
    """A small model's products do not repay sharing out: its threads each take a batch instead."""
    large = bundle.spec.architecture["decoder_size"] >= _LARGE_DECODER
    return (threads or usable_cores()) if large else 1
