"""The graphs on ONNX Runtime."""

import numpy as np

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import INT8_GRAPHS, INT8_WEIGHTS, ONNX_GRAPHS, SHORTLIST, WEIGHTS
from s2s_export.runtime.backend import Candidates, Floats, Ids
from s2s_export.runtime.graph_backend import GraphBackend, Memory
from s2s_export.runtime.ort import Session, cuda_failure, open_session
from s2s_export.runtime.shortlist import Shortlist
from s2s_export.text.tokenizers import UNKNOWN

_STEP_OUTPUTS = ["next_state", "log_probs", "candidates"]


class OnnxBackend(GraphBackend):
    def __init__(
        self, encoder: Session, step: Session, allowed: int, shortlist: Shortlist | None = None
    ) -> None:
        """`allowed` counts the target tokens that are not banned."""
        super().__init__(allowed if shortlist is None else len(shortlist.common))
        self._encoder, self._step, self._shortlist = encoder, step, shortlist
        self._encoder_outputs = [output.name for output in encoder.get_outputs()]

    def run_encoder(self, source: Ids, lengths: Ids) -> tuple[Floats, Memory]:
        feeds = {"source": source, "lengths": lengths}
        if self._shortlist is not None:
            feeds["shortlist"] = self._shortlist.for_lines(source)
        memory = dict(
            zip(self._encoder_outputs, self._encoder.run(self._encoder_outputs, feeds), strict=True)
        )
        return memory.pop("state"), memory

    def run_step(
        self, tokens: Ids, parents: Ids, count: int, state: Floats, memory: Memory, attention: bool
    ) -> tuple[Floats, Candidates]:
        feeds = {
            "tokens": tokens,
            "parents": parents,
            "count": np.array([count], np.int64),
            "state": state,
            **memory,
        }
        wanted = [*_STEP_OUTPUTS, "attention"] if attention else _STEP_OUTPUTS
        state, *candidates = self._step.run(wanted, feeds)
        return state, Candidates(*candidates)


def open_onnx(bundle: Bundle, int8: bool, gpu: int | None = None) -> OnnxBackend:
    bundle.path(INT8_WEIGHTS if int8 else WEIGHTS)  # checked here, read by ONNX Runtime
    encoder, step = (open_session(bundle.path(name), gpu) for name in (INT8_GRAPHS if int8 else ONNX_GRAPHS))
    shortlisted = int8 and bundle.manifest.int8 is not None and bundle.manifest.int8.shortlist is not None
    shortlist = Shortlist.load(bundle.path(SHORTLIST)) if shortlisted else None
    backend = OnnxBackend(encoder, step, len(bundle.target) - len(bundle.spec.banned_ids), shortlist)
    if gpu is not None:
        try:  # cuDNN loads late, so only a first run shows that it is missing
            backend.run_encoder(np.array([[UNKNOWN]]), np.array([1]))
        except Exception as error:
            raise cuda_failure(gpu, error) from error
    return backend
