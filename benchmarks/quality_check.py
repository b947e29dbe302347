"""How often export's quality check errs, on resampled validation sets. docs/quality.md has the figures."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import MULTI30K, row, table

from s2s_export import Translator, api
from s2s_export.export.checks.quality import QualityCheck
from s2s_export.export.config import Job
from s2s_export.runtime.backends.shortlist import Shortlist
from s2s_export.text.pairs import PairFiles, group_references

SIZES = (20, 50, 150, 1000)


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--source", "--target"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--resamples", type=int, default=100)
    arguments = parser.parse_args()
    references = group_references(PairFiles(arguments.source, arguments.target).read())
    run = api.import_model(MULTI30K, out=scratch / "run")
    exact, default = (Translator(MULTI30K, device="cpu", exact=it).pipeline.backend for it in (True, False))
    int8 = default.pick(lines=2, beam_size=5)
    whole = int8.shortlist
    check = QualityCheck(exact, Job(run, run.best_model(), api.ExportConfig()), references)
    rng = np.random.default_rng(0)
    table("Failed checks", "own tokens", "BLEU lost", "expected cost", *(f"{size} lines" for size in SIZES))
    for per_token in (whole.likely.shape[1], 3, 1):
        int8.shortlist = Shortlist(whole.common, whole.likely[:, :per_token])
        trial = check.compare(int8)
        rates = []
        for size in SIZES:  # of which half would judge
            samples = rng.integers(len(references), size=(arguments.resamples, size // 2))
            rates.append(f"{np.mean([not trial.report(lines).passed for lines in samples]):.0%}")
        all_lines = trial.report()
        row(
            per_token,
            f"{all_lines.exact_figure - all_lines.variant_figure:.2f}",
            f"{all_lines.cost:.2f}",
            *rates,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
