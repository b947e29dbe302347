"""Which of a bundle's graphs a CPU opens, and with how many threads."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from s2s_export.bundle.folder import Bundle, StoredGraph
from s2s_export.bundle.manifest import (
    CPU_GRAPHS,
    GREEDY_STEP,
    INT8_GRAPHS,
    INT8_GREEDY_STEP,
    ONNX_GRAPHS,
    SEARCH_GRAPHS,
    SHORTLIST,
)
from s2s_export.runtime.backend import Backend, Decoding, Ids, token_counts
from s2s_export.runtime.devices import usable_cores
from s2s_export.runtime.lazy import lazy
from s2s_export.runtime.onnx_backend import GreedyBackend, OnnxBackend
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.ort import Session, open_session
from s2s_export.runtime.shortlist import Shortlist

_LARGE_DECODER = 512
FEWEST_LINES_FOR_A_BATCH = 8


def open_shortlist(bundle: Bundle) -> Shortlist | None:
    int8 = bundle.manifest.int8
    return None if int8 is None or int8.shortlist is None else Shortlist.load(bundle.read(SHORTLIST))


def open_int8(bundle: Bundle, threads: int | None) -> Backend:
    pool, counts = _pool_size(bundle, threads), token_counts(bundle)
    shortlist = open_shortlist(bundle)
    names = {size: name for size, name in SEARCH_GRAPHS.items() if name in bundle.manifest.files}
    # Batches already have a core each, and lose time to a pool. Only int8 is small enough to open twice.
    apart = bool(names) and pool > 1
    open_step = partial(open_session, threads=1 if apart else pool)
    get_greedy_step = _on_demand(bundle, INT8_GREEDY_STEP, open_step)
    # One line's buffers are so small that malloc is quicker than an arena.
    searches = {
        size: open_session(bundle.graph(name), pool, spin=True, arena=False) for size, name in names.items()
    }
    encoder_graph, step_graph = map(bundle.graph, INT8_GRAPHS)
    encoder, step = open_session(encoder_graph, 1 if apart else pool), open_step(step_graph)
    lone_encoder = open_session(encoder_graph, pool, spin=True) if apart else encoder
    alone = OnnxBackend(lone_encoder, step, counts, shortlist, searches)

    def choose(lines: int, greedy: bool) -> Backend:
        if greedy and lines >= FEWEST_LINES_FOR_A_BATCH and (greedy_step := get_greedy_step()):
            return GreedyBackend(encoder, greedy_step, counts, shortlist)
        return alone if lines == 1 else OnnxBackend(encoder, step, counts, shortlist)

    return _Choice(choose)


def open_exact(bundle: Bundle, threads: int | None, always_batches: bool = False) -> Backend:
    """With `always_batches`, even one line runs on the graphs for batches."""
    open_graph, counts = partial(open_session, threads=_pool_size(bundle, threads)), token_counts(bundle)
    get_batch_encoder = _on_demand(bundle, CPU_GRAPHS[0], open_graph)
    get_greedy_step = _on_demand(bundle, GREEDY_STEP, open_graph)
    step_name = CPU_GRAPHS[1] if CPU_GRAPHS[1] in bundle.manifest.files else ONNX_GRAPHS[1]
    plain_encoder, step = (open_graph(bundle.graph(name)) for name in (ONNX_GRAPHS[0], step_name))
    few = OnnxBackend(plain_encoder, step, counts)

    def choose(lines: int, greedy: bool) -> Backend:
        if lines < FEWEST_LINES_FOR_A_BATCH and not always_batches:
            return few
        encoder = get_batch_encoder() or plain_encoder
        if greedy and (greedy_step := get_greedy_step()):
            return GreedyBackend(encoder, greedy_step, counts)
        return OnnxBackend(encoder, step, counts)

    return _Choice(choose)


def open_plain(bundle: Bundle) -> Backend:
    """The two graphs that CUDA and other programs run."""
    encoder, step = (open_session(bundle.graph(name), _pool_size(bundle, None)) for name in ONNX_GRAPHS)
    return OnnxBackend(encoder, step, token_counts(bundle))


class _Choice(NamedTuple):
    choose: Callable[[int, bool], Backend]
    """By a batch's number of lines, and whether it is greedy."""

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        return self.choose(len(source), options.beam_size == 1).encode(source, lengths, options)


def _on_demand(
    bundle: Bundle, name: str, open_graph: Callable[[StoredGraph], Session]
) -> Callable[[], Session | None]:
    """Graphs for batches take time and memory to open, which a caller of single lines never spends."""
    graph = bundle.graph(name) if name in bundle.manifest.files else None
    return lazy(lambda: graph and open_graph(graph))


def _pool_size(bundle: Bundle, threads: int | None) -> int:
    """A small model's products do not repay sharing out: its threads each take a batch instead."""
    large = bundle.spec.architecture["decoder_size"] >= _LARGE_DECODER
    return (threads or usable_cores()) if large else 1
