"""How often export's quality check errs, on resampled validation sets. docs/quality.md has the figures."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import row, table

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import INT8_GRAPHS, SHORTLIST
from s2s_export.export.quality_check import QualityCheck
from s2s_export.importers.bundle import rebuild_run
from s2s_export.model.run import Run
from s2s_export.runtime.shortlist import Shortlist
from s2s_export.text.pairs import PairReader, group_references

SIZES = (20, 50, 150, 1000)


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--source", "--target"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--resamples", type=int, default=100)
    arguments = parser.parse_args()
    references = group_references(PairReader().parallel(arguments.source, arguments.target))
    rebuild_run(bundle := Bundle(), scratch)
    whole = Shortlist.load(bundle.read(SHORTLIST))
    check = QualityCheck(bundle.folder, Run.open(scratch), references)
    rng = np.random.default_rng(0)
    table("Failed checks", "own tokens", "BLEU lost", "expected cost", *(f"{size} lines" for size in SIZES))
    for per_token in (whole.likely.shape[1], 3, 1):
        trial = check.decode(INT8_GRAPHS, Shortlist(whole.common, whole.likely[:, :per_token]))
        rates = []
        for size in SIZES:  # of which half would judge
            samples = rng.integers(len(references), size=(arguments.resamples, size // 2))
            rates.append(f"{np.mean([not trial.of_lines(lines).judge().is_cheap for lines in samples]):.0%}")
        all_lines = trial.judge()
        row(
            per_token,
            f"{all_lines.exact_figure - all_lines.fast_figure:.2f}",
            f"{all_lines.cost:.2f}",
            *rates,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
