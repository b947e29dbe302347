"""Which of a bundle's graphs a CPU opens, and with how many threads."""

from threading import Lock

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
from s2s_export.runtime.backend import token_counts
from s2s_export.runtime.devices import usable_cores
from s2s_export.runtime.onnx_backend import OnnxBackend
from s2s_export.runtime.ort import Session, open_session
from s2s_export.runtime.shortlist import Shortlist

_LARGE_DECODER = 512
FEWEST_LINES_FOR_A_SCAN = 8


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
