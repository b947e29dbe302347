"""Thin factors are the best of their rank, and are used only where they save much and cost little."""

import numpy as np
import pytest
import torch

from s2s_export import Translator
from s2s_export.export import int8_form, low_rank
from s2s_export.export.pairs import calibration_pairs
from s2s_export.export.passes.factors import Spectrum
from s2s_export.export.quality_check import QualityCheck
from s2s_export.export.sensitivity import Sensitivity
from s2s_export.model.run import Run
from samples import number_pairs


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
        sensitivity = Sensitivity(run, model, calibration_pairs(run)[:40])
    matrix = model.decoder.layers[0].rnn.weight_hh_l0.detach().numpy().T
    order, costs = np.random.default_rng(0).permutation(matrix.shape[1]), sensitivity.of(matrix)
    assert costs.min() < costs.max()
    np.testing.assert_array_equal(sensitivity.of(np.vstack([matrix, -matrix])[:, order]), costs[order])
    assert (sensitivity.of(2 * matrix) == 1).all()


@pytest.fixture
def export(s2s, numbers, tmp_path, monkeypatch):
    """The numbers run, as if it were large."""
    for name, value in {"SMALLEST_PRODUCT": 1, "FEWEST_LINES": 2, "RANK_STEP": 4}.items():
        monkeypatch.setattr(low_rank, name, value)

    def call(**settings):
        for name, value in settings.items():
            monkeypatch.setattr(low_rank, name, value)
        assert s2s("export", numbers / "run", "--out", tmp_path / "bundle", "--format", "onnx")[0] == 0
        return Translator(tmp_path / "bundle", device="cpu")

    return call


def int8_files(translator):
    return {name: found for name, found in translator.bundle.manifest.files.items() if "int8" in name}


def test_lower_ranks_are_kept_if_they_cost_little(export, numbers):
    def highest_only(node, choices=low_rank._choices):
        inputs, outputs = low_rank.matrix_of(node).shape
        return [part[-1:] if outputs >= 4 * inputs else part[:0] for part in choices(node)]

    thin = export(PRICE=1e9, LEAST_SAVING=0.01, _choices=highest_only)
    whole = Translator(numbers / "bundle", device="cpu")
    assert thin.bundle.manifest.int8.low_rank and not whole.bundle.manifest.int8.low_rank
    assert "of lower rank" in (thin.bundle.folder / "README.md").read_text()
    weights = "weights.int8.safetensors"
    assert int8_files(thin)[weights].size < int8_files(whole)[weights].size
    sources, targets = zip(*number_pairs(200), strict=True)
    for beam_size in (1, 5):
        together = [found.text for found in thin.translate_batch(sources, beam_size=beam_size)]
        assert together == [thin.translate(source, beam_size=beam_size).text for source in sources]
        assert np.mean(np.equal(together, [target.replace(" ", "") for target in targets])) > 0.97


def test_costly_ranks_leave_the_full_int8_form(export, numbers, monkeypatch):
    measured, measure = [], QualityCheck.measure
    monkeypatch.setattr(
        QualityCheck, "measure", lambda *given: measured.append(measure(*given)) or measured[-1]
    )
    translator, whole = export(PRICE=1e9), Translator(numbers / "bundle", device="cpu")
    assert not measured[-1].is_cheap
    assert translator.bundle.manifest.int8 == whole.bundle.manifest.int8
    assert int8_files(translator) == int8_files(whole)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"PRICE": 0}, {"LEAST_SAVING": 1}, {"FEWEST_LINES": 10**6}])
def test_ranks_stay_whole_without_reason_or_data(export, monkeypatch, settings):
    found, lower = [], int8_form.lower_ranks
    monkeypatch.setattr(int8_form, "lower_ranks", lambda *given: found.append(lower(*given)))
    export(**{"PRICE": 1e9} | settings)
    assert found == [None]
