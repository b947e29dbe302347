"""Start-up time and peak memory of training, on a corpus and on one a tenth of its size."""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

from timing import row, run_process, table

from s2s_export.run.folder import RUN_FORMAT
from s2s_export.text.pairs import PairFiles

_MINUTES = 0.2


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--source", "--target"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    arguments = parser.parse_args()
    pairs = [
        [" ".join(side.split()) for side in pair]
        for pair in PairFiles(arguments.source, arguments.target).read()
    ]
    table("The default recipe, with a short time budget", "pairs", "seconds until the run exists", "peak MB")
    for count in (arguments.pairs // 10, arguments.pairs):
        corpus, run = folder / "pairs.tsv", folder / str(count)
        # Each pair gets a number, so that all differ.
        numbered = zip(range(count), itertools.cycle(pairs))
        corpus.write_text("".join(f"{a} {number}\t{b} {number}\n" for number, (a, b) in numbered), "utf-8")
        start = time.time()
        peak = run_process(
            [
                sys.executable,
                "-m",
                "s2s_export",
                "train",
                "--pairs",
                corpus,
                "--set",
                f"training.minutes={_MINUTES}",
                "--out",
                run,
            ]
        )
        assert RUN_FORMAT.read(run).finished
        row(f"{count:,}", f"{(run / 'lexicon.safetensors').stat().st_mtime - start:.0f}", f"{peak:,.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
