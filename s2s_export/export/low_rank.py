"""Which products of the fast form get a lower rank, and how low: each as far as the model hardly minds."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from s2s_export.export.calibration import open_graph, second_moments
from s2s_export.export.onnx_graphs import Graphs
from s2s_export.export.pairs import calibration_pairs
from s2s_export.export.passes.editing import input_of, tidy
from s2s_export.export.passes.factors import Spectrum, factor, matrix_of
from s2s_export.export.passes.fused_lstm import fusable_layers
from s2s_export.export.passes.int8 import inner_products
from s2s_export.export.passes.tables import is_lookup
from s2s_export.export.sensitivity import Sensitivity
from s2s_export.model.run import Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.backend import Floats, token_counts
from s2s_export.runtime.onnx_backend import OnnxBackend
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.workers import Workers

FEWEST_LINES = 200
SMALLEST_PRODUCT = 1 << 17
RANK_STEP = 16
PRICE = 0.03
"""For each hundredth of the multiply-adds that it saves, a cut may add this many hundredths to the loss."""
LEAST_SAVING = 0.25
"""Of all multiply-adds. Less would hardly show in a line's time, and is not worth any loss."""
_LEAST_OWN_SAVING = 0.2  # of one product's, to repay its further operators
_MOST_FITTED_LINES, _MOST_PROBED_LINES = 600, 300


class _Cut(NamedTuple):
    side: int
    place: int
    """Of the graph and of its node, which hold in a copy too."""
    factors: tuple[np.ndarray, np.ndarray]


def lower_ranks(graphs: Graphs, run: Run, model: Seq2Seq) -> Graphs | None:
    """A copy of the float graphs with thinner products, if that repays. A shortlist cuts the output layer."""
    products = [
        (side, node)
        for side, each in enumerate(graphs)
        for node in inner_products(each.graph) + fusable_layers(each.graph)
    ]
    large = [(side, node) for side, node in products if matrix_of(node).size >= SMALLEST_PRODUCT]
    if not large or len(pairs := calibration_pairs(run)) < FEWEST_LINES:
        return None
    fitted, probed = pairs[::2][:_MOST_FITTED_LINES], pairs[1::2][:_MOST_PROBED_LINES]
    moments = second_moments(graphs, run, [source for source, _ in fitted])
    sensitivity, whole = Sensitivity(run, model, fitted), _log_probs(graphs, run, probed)
    total = sum(matrix_of(node).size for _, node in products) + _recurrent_weights(model)

    cuts, saved = [], 0
    for side, node in large:
        matrix, place = matrix_of(node), list(graphs[side].graph).index(node)
        ranks, savings = _choices(node)
        if not len(ranks):
            continue
        spectrum = Spectrum(matrix, moments[side][str(input_of(node, 0).name)], sensitivity.of(matrix))
        trial = ranks[len(ranks) // 2]
        moved = _log_probs(_with(graphs, [_Cut(side, place, spectrum.factors(trial))]), run, probed) - whole
        # Half the mean square estimates the added loss, which grows in step with the product's error.
        losses = np.square(moved).mean() / 2 * spectrum.errors[ranks] / spectrum.errors[trial]
        gains = PRICE * -whole.mean() * savings / total - losses
        if gains[best := gains.argmax()] > 0:
            cuts.append(_Cut(side, place, spectrum.factors(ranks[best])))
            saved += savings[best]
    return _with(graphs, cuts) if saved >= LEAST_SAVING * total else None


def _recurrent_weights(model: Seq2Seq) -> int:
    """The encoder's, which its graph holds inside a fused layer or a Scan."""
    return sum(weight.numel() for name, weight in model.encoder.named_parameters() if "weight_hh" in name)


def _choices(node: ir.Node) -> tuple[np.ndarray, np.ndarray]:
    """Ranks, and the multiply-adds that each saves. After a lookup, the first factor goes into its table."""
    inputs, outputs = matrix_of(node).shape
    source = input_of(node, 0).producer()
    ranks = np.arange(RANK_STEP, min(inputs, outputs), RANK_STEP)
    savings = inputs * outputs - ranks * (outputs if source and is_lookup(source) else inputs + outputs)
    enough = savings >= _LEAST_OWN_SAVING * inputs * outputs
    return ranks[enough], savings[enough]


def _with(graphs: Graphs, cuts: list[_Cut]) -> Graphs:
    graphs = graphs.clone()
    for cut in cuts:
        graph = graphs[cut.side].graph
        factor(graph, graph[cut.place], *cut.factors)
    for model in graphs:
        tidy(model)
    return graphs


def _log_probs(graphs: Graphs, run: Run, pairs: list[tuple[str, str]]) -> Floats:
    """Of all the targets' tokens."""
    encoder, step = map(open_graph, graphs.with_distribution())
    pipeline = Pipeline(run, OnnxBackend(encoder, step, token_counts(run)), Workers(threads=None))
    sources, targets = zip(*pairs, strict=True)
    scored = pipeline.score(sources, targets, DecodeOptions(keep_going=True))
    return np.array([value for line in scored for value in line.log_probs], np.float32)
