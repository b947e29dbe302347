"""Export's check of what a variant costs."""

import numpy as np
import pytest

from s2s_export.evaluation.metrics import Scorer
from s2s_export.export.checks.quality import QualityCheck, Trial
from s2s_export.export.config import ExportConfig, Job
from s2s_export.export.quantization.calibration import calibration_pairs, held_out_references
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.shortlist import Shortlist
from s2s_export.text.tokenizers import PAD, TokenizerConfig
from samples import captions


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
def test_on_few_lines_a_good_variant_passes_and_a_harmful_one_fails(fast, exact, shipped_run, seed):
    """The references are the model's own with some words changed, for a BLEU like a real model's."""
    rng, run = np.random.default_rng(seed), Run.open(shipped_run)
    sources = rng.choice(captions(400), 20, replace=False).tolist()
    references = {
        source: [" ".join(word if rng.random() < 0.7 else "other" for word in found.text.split())]
        for source, found in zip(sources, fast.translate_batch(sources), strict=True)
    }
    check = QualityCheck(exact.pipeline.backend, Job(run, None, ExportConfig()), references)
    int8 = fast.pipeline.backend.pick(lines=2, beam_size=5)
    assert check.compare(int8).report().passed
    int8.shortlist = Shortlist(int8.shortlist.common, np.full_like(int8.shortlist.likely, PAD))
    harmful = check.compare(int8).report()
    assert not harmful.passed
    assert harmful.cost > harmful.cost_error > 0


def trial(lines, wrong, regret):
    """The exact model gets every line right, and the variant gets `wrong` of them wrong."""
    exact, variant = (
        Scorer(["x"] * it + ["a"] * (lines - it), [["a"]] * lines, TokenizerConfig()) for it in (0, wrong)
    )
    limit = ExportConfig.max_sequence_error_cost
    return Trial("sequence_error", limit, exact, variant, np.full(lines, regret), np.ones(lines))


def test_a_variant_fails_by_its_expected_cost_or_by_a_loss_beyond_chance():
    assert (ExportConfig.max_bleu_cost, ExportConfig.max_sequence_error_cost) == (0.3, 0.5)
    assert trial(100, 0, 0.0049).report().passed
    assert not trial(100, 0, 0.0051).report().passed
    assert trial(100, 1, 0).report().passed  # chance can explain one line in a hundred
    assert not trial(3000, 30, 0).report().passed
