"""Thin factors are the best of their rank, and are used only where they save much and cost little."""

import numpy as np
import pytest
import torch

from s2s_export import Translator, api
from s2s_export.bundle.folder import Bundle
from s2s_export.export.config import ExportConfig, Job
from s2s_export.export.passes.tables import fold_into_tables
from s2s_export.export.quantization import low_rank
from s2s_export.export.quantization.calibration import calibration_pairs
from s2s_export.export.quantization.factors import Sensitivity, Spectrum
from s2s_export.export.trace import trace_graphs
from s2s_export.export.variants import apply_passes
from s2s_export.model.graphs import graph_modules
from s2s_export.run.folder import Run
from samples import number_pairs

EAGER_FOR_LOW_RANKS = {
    "low_rank": True,
    "min_factorized_weight": 1,
    "min_rank_lines": 2,
    "rank_step": 4,
    "rank_price": 1e9,
}


@pytest.mark.parametrize("seed", range(5))
def test_factors_follow_the_inputs_and_outputs_that_matter(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(24, 40)).astype(np.float32)
    inputs = (rng.normal(size=(500, 24)) * rng.lognormal(size=24)).astype(np.float32)
    costs = rng.lognormal(size=40).astype(np.float32)

    def error(spectrum, rank):
        return (np.square(inputs @ (np.matmul(*spectrum.factors(rank)) - matrix)) * costs).sum()

    moments, alike = inputs.T @ inputs, np.ones(40, np.float32)
    spectrum = Spectrum(matrix, moments, costs)
    assert error(spectrum, 8) < error(Spectrum(matrix, np.eye(24), costs), 8)
    assert error(spectrum, 8) < error(Spectrum(matrix, moments, alike), 8)
    assert 0.6 < error(spectrum, 8) / spectrum.errors[8] <= 1  # damping adds to the estimate
    np.testing.assert_allclose(np.matmul(*spectrum.factors(24)), matrix, atol=1e-3)


def test_a_dead_weight_has_finite_factors():
    spectrum = Spectrum(np.zeros((8, 12), np.float32), np.zeros((8, 8)), np.zeros(12, np.float32))
    assert not np.matmul(*spectrum.factors(4)).any()


def test_sensitivity_follows_rows_through_any_order(numbers):
    run = Run.open(numbers / "run")
    model = run.best_model()
    with torch.no_grad():
        sensitivity = Sensitivity(Job(run, model, ExportConfig()), calibration_pairs(run)[:40])
    matrix = model.decoder.layers[0].rnn.weight_hh_l0.detach().numpy().T
    order, costs = np.random.default_rng(0).permutation(matrix.shape[1]), sensitivity.of(matrix)
    assert costs.min() < costs.max()
    np.testing.assert_array_equal(sensitivity.of(np.vstack([matrix, -matrix])[:, order]), costs[order])
    assert (sensitivity.of(2 * matrix) == 1).all()


@pytest.fixture
def export(numbers, tmp_path):
    """Exports the numbers run as if it were large, and as if ranks were worth any loss."""

    def call(**settings):
        return api.export(
            numbers / "run",
            out=tmp_path,
            formats=["onnx"],
            config=ExportConfig(**EAGER_FOR_LOW_RANKS | settings),
        )

    return call


def int8_files(bundle):
    return {name: found for name, found in bundle.manifest.files.items() if "int8" in name}


def test_lower_ranks_are_kept_if_they_cost_little(export, numbers, monkeypatch):
    def highest_only(node, step, choices=low_rank._choices):
        inputs, outputs = low_rank.matrix_of(node).shape
        return [part[-1:] if outputs >= 4 * inputs else part[:0] for part in choices(node, step)]

    monkeypatch.setattr(low_rank, "_choices", highest_only)
    thin, whole = export(min_rank_saving=0.01), Bundle(numbers / "bundle")
    assert thin.manifest.quality["int8"].low_rank and not whole.manifest.quality["int8"].low_rank
    assert "low-rank int8" in (thin.folder / "README.md").read_text("utf-8")
    weights = "weights.int8.safetensors"
    assert int8_files(thin)[weights].size < int8_files(whole)[weights].size
    translator, (sources, targets) = Translator(thin, device="cpu"), zip(*number_pairs(200), strict=True)
    for beam_size in (1, 5):
        together = [found.text for found in translator.translate_batch(sources, beam_size=beam_size)]
        assert together == [translator.translate(source, beam_size=beam_size).text for source in sources]
        assert np.mean(np.equal(together, [target.replace(" ", "") for target in targets])) > 0.97


@pytest.mark.slow
def test_costly_ranks_leave_the_full_int8_variant(export, numbers):
    bundle, whole = export(), Bundle(numbers / "bundle")
    assert "Kept the full ranks" in bundle.warnings[0]
    assert bundle.manifest.quality == whole.manifest.quality
    assert int8_files(bundle) == int8_files(whole)


@pytest.fixture(scope="module")
def folded(numbers):
    job = Job(run := Run.open(numbers / "run"), run.best_model(), ExportConfig())
    return job, apply_passes(
        [fold_into_tables], trace_graphs(*graph_modules(job.model, run.spec.banned_ids)), job
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"low_rank": False}, {"rank_price": 0}, {"min_rank_saving": 1}, {"min_rank_lines": 10**6}],
    ids=str,
)
def test_ranks_stay_whole_unless_asked_for_and_worthwhile(folded, settings):
    job, graphs = folded
    assert not job.config.low_rank
    config = ExportConfig(**EAGER_FOR_LOW_RANKS | settings)
    assert low_rank.factorize_weights(graphs.clone(), Job(job.run, job.model, config)) == (not settings)
