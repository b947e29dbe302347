"""Export's checks of the int8 graphs: of their quality, and of each against the plain int8 step."""

import numpy as np
import pytest
from msgspec.structs import replace

from s2s_export.bundle.manifest import INT8_GRAPHS, INT8_GREEDY_STEP, SEARCH_GRAPHS, SHORTLIST, FastForm
from s2s_export.export import int8_parity, parity, quality_check
from s2s_export.export.pairs import calibration_pairs, held_out_references
from s2s_export.model.run import Run
from s2s_export.runtime.shortlist import Shortlist
from s2s_export.text.metrics import Comparison
from s2s_export.text.tokenizers import PAD, TokenizerConfig
from samples import caption_pairs, captions


def test_calibration_and_judging_share_no_line_and_ignore_the_file_s_order(numbers, monkeypatch):
    run = Run.open(numbers / "run")
    lines, fitted, judged = run.validation(), calibration_pairs(run), held_out_references(run)
    assert sorted([*dict(fitted), *judged]) == sorted(lines)
    assert len(fitted) == len(judged)
    monkeypatch.setattr(run, "validation", lambda: dict(sorted(lines.items(), reverse=True)))
    assert (calibration_pairs(run), held_out_references(run)) == (fitted, judged)


def test_the_bundle_records_the_cost_with_its_uncertainty(s2s, numbers):
    assert "on 250 validation lines" in (info := s2s("info", numbers / "bundle")[1])
    assert "expected cost 0.00 ± 0.00" in info


@pytest.mark.parametrize("seed", range(4))
def test_on_few_lines_a_good_variant_passes_and_a_harmful_one_fails(fast, shipped_run, seed):
    """The references are the model's own with some words changed, for a BLEU like a real model's."""
    rng, run = np.random.default_rng(seed), Run.open(shipped_run)
    sources = rng.choice(captions(400), 20, replace=False).tolist()
    references = {
        source: [" ".join(word if rng.random() < 0.7 else "other" for word in found.text.split())]
        for source, found in zip(sources, fast.translate_batch(sources), strict=True)
    }
    check = quality_check.QualityCheck(fast.bundle.folder, run, references)
    shortlist = Shortlist.load(fast.bundle.read(SHORTLIST))
    assert check.measure(INT8_GRAPHS, shortlist).is_cheap
    harmful = check.measure(INT8_GRAPHS, Shortlist(shortlist.common, np.full_like(shortlist.likely, PAD)))
    assert not harmful.is_cheap
    assert harmful.cost > harmful.cost_error > 0


def test_a_loss_beyond_chance_fails_whatever_the_expected_cost():
    measured = FastForm(None, 500, "bleu", 40, 39, 0.8, difference_error=0.4, cost=0.1)
    assert measured.is_cheap
    assert not replace(measured, difference_error=0.3).is_cheap
    assert not replace(measured, fast_figure=41, cost=0.31).is_cheap


@pytest.mark.parametrize("metric", ["bleu", "sequence_error"])
def test_a_resample_s_figure_is_that_of_its_lines(metric):
    targets = [target for _, target in caption_pairs(30)]
    outputs, weights = targets[:15] + targets[:15], np.random.default_rng(0).multinomial(30, [1 / 30] * 30, 3)

    comparison = Comparison.of(outputs, [[target] for target in targets], TokenizerConfig())
    expected = [comparison.of_lines(np.repeat(range(30), row)).figure(metric) for row in weights]
    assert comparison.resampled_figures(metric, weights).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("graph", [INT8_GREEDY_STEP, *SEARCH_GRAPHS.values()])
def test_a_fault_in_any_int8_graph_fails_the_check(fast, shipped_run, monkeypatch, graph):
    def open_spoiled(stored):
        session = open_session(stored)
        if stored.name == graph:
            run = session.run
            session.run = lambda wanted, feeds: run(
                wanted, feeds | {"values": feeds["values"] * np.float32(1.02)}
            )
        return session

    open_session = int8_parity.open_session
    monkeypatch.setattr(int8_parity, "open_session", open_spoiled)
    results = parity.check_parity(fast.bundle, Run.open(shipped_run), captions(20))
    assert {result.backend for result in results if result.fails} == {graph}
