"""Whether the int8 graphs for greedy batches and for single lines give what the plain int8 step gives."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import INT8_GRAPHS, INT8_GREEDY_STEP, SEARCH_GRAPHS
from s2s_export.runtime.backend import Backend, token_counts
from s2s_export.runtime.hypotheses import Hypothesis
from s2s_export.runtime.onnx_backend import GreedyBackend, OnnxBackend
from s2s_export.runtime.onnx_sessions import open_shortlist
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.ort import open_session
from s2s_export.runtime.pipeline import Pipeline


def int8_differences(bundle: Bundle, sources: list[list[int]]) -> Iterator[tuple[str, int, list[float]]]:
    """Each graph's name and beam size, with each line's largest difference: infinite for other tokens."""
    files, counts = bundle.manifest.files, token_counts(bundle)
    shortlist = open_shortlist(bundle)
    encoder, step = (open_session(bundle.graph(name)) for name in INT8_GRAPHS)
    plain = Pipeline(bundle, OnnxBackend(encoder, step, counts, shortlist))

    def differences(backend: Backend, options: DecodeOptions) -> list[float]:
        both = (it.decode(sources, options) for it in (replace(plain, backend=backend), plain))
        return list(map(_difference, *both, strict=True))

    if INT8_GREEDY_STEP in files:
        greedy = GreedyBackend(encoder, open_session(bundle.graph(INT8_GREEDY_STEP)), counts, shortlist)
        yield INT8_GREEDY_STEP, 1, differences(greedy, DecodeOptions(beam_size=1))
    for size, name in SEARCH_GRAPHS.items():
        if name in files:
            loop = OnnxBackend(encoder, step, counts, shortlist, {size: open_session(bundle.graph(name))})
            yield name, size, differences(loop, DecodeOptions(beam_size=size, n_best=size, batch_size=1))


def _difference(found: list[Hypothesis], expected: list[Hypothesis]) -> float:
    if [it.ids for it in found] != [it.ids for it in expected]:
        return np.inf
    return float(np.abs(_values(found) - _values(expected)).max())


def _values(hypotheses: list[Hypothesis]) -> np.ndarray:
    return np.concatenate([np.append([it.score, *it.log_probs], np.ravel(it.attention)) for it in hypotheses])
