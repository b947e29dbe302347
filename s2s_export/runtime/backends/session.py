"""Opens ONNX Runtime sessions with our settings."""

from functools import cached_property
from pathlib import Path
from typing import Any

import onnxruntime

from s2s_export.bundle.folder import LoadedGraph
from s2s_export.errors import BundleError, first_line

ONLY_FATAL_LOGS = 4  # errors reach us as exceptions, and the runtime prints nothing
_BAD_FUSIONS = [
    "SkipLayerNormFusion",  # its CPU kernel is several times slower than the two that it replaces
    "FuseFp16InitializerToFp32NodeTransformer",  # crashes ONNX Runtime 1.32 on some fp16 encoders
]

Session = Any


class _Session(onnxruntime.InferenceSession):  # type: ignore[misc]
    weights: bytes
    """ONNX Runtime reads these bytes in place, so the session must keep them alive."""

    @cached_property
    def output_names(self) -> list[str]:
        return [output.name for output in self.get_outputs()]

    def run(self, outputs: list[str], feeds: dict[str, Any]) -> Any:
        """Skips Python's checks of the feeds, which slow a small step. The native call has its own."""
        return self._sess.run(outputs, feeds, None)


def open_session(
    graph: LoadedGraph | Path | bytes,
    threads: int = 1,
    accelerator: tuple[str, dict[str, int]] | None = None,
    spin: bool = False,
    arena: bool = True,
) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = ONLY_FATAL_LOGS
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spin)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_cpu_mem_arena = options.enable_mem_pattern = arena
    providers: list[Any] = ["CPUExecutionProvider"]
    if accelerator is not None:
        providers.insert(0, accelerator)
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    weights = b""
    if isinstance(graph, LoadedGraph):
        row, graph, weights = graph
        if row.weights:
            options.add_external_initializers_from_files_in_memory([row.weights], [weights], [len(weights)])
            options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
    try:
        session = _Session(graph, options, providers, enable_fallback=0, disabled_optimizers=_BAD_FUSIONS)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise BundleError(f"ONNX Runtime cannot load the graph: {first_line(error)}") from error
    session.weights = weights
    return session
