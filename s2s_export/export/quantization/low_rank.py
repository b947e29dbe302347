"""Chooses which weights to factorize, and at which ranks. The output layer stays whole for the shortlist."""

from typing import Any

import numpy as np
import onnx_ir as ir

from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import input_of, is_weight_matmul, tidy
from s2s_export.export.passes.head import find_head
from s2s_export.export.passes.tables import is_lookup
from s2s_export.export.quantization.calibration import calibration_pairs, observe
from s2s_export.export.quantization.factors import Sensitivity, Spectrum, factorize, matrix_of
from s2s_export.export.quantization.int8_lstm import int8_lstm_layers
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.protocol import Floats
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.scheduler import Scheduler

_MIN_OWN_SAVING = 0.2  # of one weight's multiply-adds, to repay the extra operators
_MAX_FITTED_LINES, _MAX_PROBED_LINES = 600, 300


def factorize_weights(graphs: Graphs, job: Job) -> bool:
    run, config = job.run, job.config
    if not config.low_rank or len(pairs := calibration_pairs(run)) < config.min_rank_lines:
        return False
    nodes = [node for model in graphs for node in model.graph if is_weight_matmul(node)]
    nodes.remove(find_head(graphs.step).output_layer)
    nodes += int8_lstm_layers(graphs, job)
    # The encoder's recurrent weights count too, although they stay inside an LSTM or a Scan.
    total = sum(it.numel() for name, it in job.model.encoder.named_parameters() if "weight_hh" in name)
    total += sum(matrix_of(node).size for node in nodes)
    large = [node for node in nodes if matrix_of(node).size >= config.min_factorized_weight]
    fitted, probed = pairs[::2][:_MAX_FITTED_LINES], pairs[1::2][:_MAX_PROBED_LINES]
    moments: dict[ir.Node, Any] = dict.fromkeys(large, 0)

    def add_moments(node: ir.Node, rows: Floats) -> None:
        if node in moments:
            moments[node] += rows.T @ rows

    observe(graphs, run, fitted, add_moments)
    sensitivity, whole = Sensitivity(job, fitted), _log_probs(graphs, run, probed)
    chosen, saved = {}, 0
    for node in large:
        ranks, savings = _choices(node, config.rank_step)
        if len(ranks):
            spectrum = Spectrum(matrix_of(node), moments[node], sensitivity.of(matrix_of(node)))
            trial, copy = ranks[len(ranks) // 2], graphs.clone()
            factorize(_all_nodes(copy)[_all_nodes(graphs).index(node)], *spectrum.factors(trial))
            moved = _log_probs(copy, run, probed) - whole
            # Half the mean square estimates the added loss, which is proportional to the weight's error.
            losses = np.square(moved).mean() / 2 * spectrum.errors[ranks] / spectrum.errors[trial]
            gains = config.rank_price * -whole.mean() * savings / total - losses
            if gains[best := gains.argmax()] > 0:
                chosen[node], saved = spectrum.factors(ranks[best]), saved + savings[best]
    if saved < config.min_rank_saving * total:
        return False
    for node, factors in chosen.items():
        factorize(node, *factors)
    return True


def _all_nodes(graphs: Graphs) -> list[ir.Node]:
    return [node for model in graphs for node in model.graph]


def _choices(node: ir.Node, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns ranks and the multiply-adds that each saves. After a lookup, the first factor is free."""
    inputs, outputs = matrix_of(node).shape
    source = input_of(node, 0).producer()
    ranks = np.arange(step, min(inputs, outputs), step)
    savings = inputs * outputs - ranks * (outputs if source and is_lookup(source) else inputs + outputs)
    enough = savings >= _MIN_OWN_SAVING * inputs * outputs
    return ranks[enough], savings[enough]


def _log_probs(graphs: Graphs, run: Run, pairs: list[tuple[str, str]]) -> Floats:
    """Returns the log-probabilities of all the targets' tokens."""
    for model in graphs:
        tidy(model)
    pipeline = Pipeline(run, graphs.with_distribution().backend(run), Scheduler(threads=None))
    scored = pipeline.score(pairs, DecodeOptions(keep_going=True))
    return np.array([value for line in scored for value in line.log_probs], np.float32)
