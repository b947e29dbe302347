"""Whole processes: a cold start, large files, and peak memory."""

import itertools
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from timing import rates_in_turns, row, run_process, table

from s2s_export import Translator

_COLD_ROUNDS = 9
_S2S = Path(sys.executable).with_name("s2s")


def cold_start(translator: Translator, line: str) -> None:
    commands = {
        "`s2s translate` of one line": [_S2S, "translate", "-m", translator.bundle.folder, line],
        '`python -c "import onnxruntime"`': [sys.executable, "-c", "import onnxruntime"],
    }
    work = {
        name: partial(subprocess.run, command, check=True, capture_output=True)
        for name, command in commands.items()
    }
    *_, floor = (rates := rates_in_turns(work, 1, _COLD_ROUNDS)).values()
    table("From a cold process", "command", "seconds: median (range)", "to the import")
    for name, rate in rates.items():
        row(
            name,
            f"{1 / rate.median:.2f} ({1 / max(rate.by_round):.2f} to {1 / min(rate.by_round):.2f})",
            f"{floor.median / rate.median:.2f}x",
        )


def large_files(
    translator: Translator,
    lines: list[str],
    most: int,
    peer: Path,
    chosen: dict[tuple[int, bool], str],
    folder: Path,
) -> None:
    """`lines` are repeated, which no system gains by. Each job is long enough to be run once."""
    table("Large files", "lines", "beam", "system", "lines a second", "to the peer", "peak MB")
    for count, beam_size in [(most // 10, 1), (most, 1), (most // 10, 5)]:
        sources, path = list(itertools.islice(itertools.cycle(lines), count)), folder / "lines"
        path.write_text("".join(f"{line}\n" for line in sources), "utf-8")
        ours = [_S2S, "translate", "-m", translator.bundle.folder, "-i", path, "--beam-size", beam_size]
        theirs = [
            sys.executable,
            Path(__file__).with_name("peer_ctranslate2.py"),
            peer,
            chosen[beam_size, False],
            beam_size,
            path,
        ]
        work = {
            "`translate_batch`": partial(translator.translate_batch, sources, beam_size=beam_size),
            "`s2s translate`": partial(run_process, ours),
            "CTranslate2, as a program": partial(run_process, theirs),
        }
        found = {}
        for name, run in work.items():
            start = time.perf_counter()
            result = run()
            found[name] = (
                count / (time.perf_counter() - start),
                f"{result:.0f}" if isinstance(result, float) else "",
            )
        *_, (slowest, _) = found.values()
        for name, (rate, peak) in found.items():
            row(f"{count:,}", beam_size, name, f"{rate:,.0f}", f"{rate / slowest:.2f}x", peak)


def limits(folder: Path) -> None:
    inputs = {
        "a line of 100 MB": ("x" * 10**8, 5),
        "100,000 brackets": ("(" * 10**5, 5),
        "beam 10^6": ("Hund", 10**6),
    }
    table("Refusals", "input", "seconds", "peak MB")
    for name, (text, beam_size) in inputs.items():
        (folder / "lines").write_text(text)
        start = time.perf_counter()
        peak = run_process([_S2S, "translate", "-i", folder / "lines", "--beam-size", beam_size], status=1)
        row(name, f"{time.perf_counter() - start:.1f}", f"{peak:.0f}")


def many_calls(most: int) -> None:
    calls = (
        "from s2s_export import Translator; t = Translator();"
        "all(t.translate(f'Hund {{n}}', beam_size=1, max_length=2) for n in range({}))"
    )
    table("One Translator, called again and again on new lines", "calls", "peak MB")
    for count in (most // 10, most):
        row(f"{count:,}", f"{run_process([sys.executable, '-c', calls.format(count)]):.0f}")
