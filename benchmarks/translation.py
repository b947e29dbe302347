"""Text to text against the peers, in one run. docs/performance.md gives the method and the figures."""

import argparse
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median_low

import command_line
import features
import shares
from race import Job, ours, race
from timing import MULTI30K

from s2s_export import DecodeOptions, Translator
from s2s_export.bundle.folder import Bundle
from s2s_export.runtime.backends.devices import usable_cores
from s2s_export.text.lines import read_lines
from s2s_export.text.pairs import PairFiles

SECTIONS = ["ctranslate2", "processes", "shares", "features", "eager", "marian", "g2p", "imported"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--source", "--target"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--model", type=Path, default=MULTI30K, help="a bundle; by default exported/multi30k")
    parser.add_argument("--peer", type=Path, help="a CTranslate2 model's folder")
    parser.add_argument("--classic", type=Path, help="a classic-lstm bundle, for eager PyTorch and Marian")
    parser.add_argument("--g2p", type=Path, nargs=2, metavar=("BUNDLE", "PAIRS"))
    parser.add_argument("--marian", type=Path, metavar="PYTHON", help="a Python that has pymarian")
    parser.add_argument(
        "--imported",
        type=Path,
        nargs=4,
        action="append",
        default=[],
        metavar=("PYTHON", "TRAINED_IN", "MODEL", "BUNDLE"),
        help="a toolkit's Python, the folder that it trained in, its model there, and our bundle; repeatable",
    )
    parser.add_argument(
        "--only", choices=SECTIONS, nargs="+", default=SECTIONS, help="all that have their models"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--large", type=int, default=100_000, help="lines of the largest file")
    return parser.parse_args()


def both_variants(bundle: Path | None) -> dict[str, Translator]:
    return {
        "ours": Translator(bundle, device="cpu"),
        "ours, exact": Translator(bundle, device="cpu", exact=True),
    }


def jobs(pairs: list[tuple[str, str]], name: str, together: int, alone: int) -> list[Job]:
    sources, targets = map(list, zip(*pairs, strict=True))
    return [
        Job(name, sources[:together], targets[:together]),
        Job(name, sources[:alone], targets[:alone], single=True),
    ]


def main(scratch: Path) -> None:
    arguments = parse()
    pairs, wanted, rounds = (
        PairFiles(arguments.source, arguments.target).read(),
        arguments.only,
        arguments.rounds,
    )
    lines, fast = read_lines(arguments.source), Translator(arguments.model, device="cpu")
    print(f"{usable_cores()} cores, {rounds} rounds")
    if arguments.peer and "ctranslate2" in wanted:
        import peer_ctranslate2

        by_length = sorted(pairs, key=lambda pair: len(pair[0]))
        work = [
            *jobs(pairs, "lines", 1000, 200),
            *jobs(by_length, "shortest", 200, 100),
            *jobs(by_length[::-1], "longest", 100, 50),
        ]
        chosen = race(
            "Against CTranslate2",
            {"ours": fast},
            partial(peer_ctranslate2.settings, arguments.peer),
            work,
            rounds,
        )
        if "processes" in wanted:
            command_line.large_files(fast, lines, arguments.large, arguments.peer, chosen, scratch)
    if "processes" in wanted:
        command_line.cold_start(fast, lines[0])
        command_line.limits(scratch)
        command_line.many_calls(arguments.large)
    if "shares" in wanted:
        shares.threads(fast, lines, rounds)
        shares.shares(fast, lines)
    if "features" in wanted:
        features.controls(fast, pairs, rounds)
        features.glossary(fast, pairs)
        features.commands(fast, arguments.source, arguments.target, scratch)
        features.single_file(fast, scratch / "model.onnx", lines, rounds)
    if arguments.classic and "eager" in wanted:
        import peer_eager

        variants = both_variants(arguments.classic)
        race(
            "classic-lstm against eager PyTorch",
            variants,
            partial(peer_eager.settings, variants["ours"].bundle),
            jobs(pairs, "lines", 256, 12),
            rounds,
        )
    if arguments.classic and arguments.marian and "marian" in wanted:
        from peer_marian import Marian, export_ours

        matched = Translator(export_ours(Bundle(arguments.classic), lines, scratch), device="cpu")
        # Marian caps a batch by its longest line, so only lines of one length give equal outputs.
        lengths = [len(ids) for ids in matched.pipeline.encode(lines)]
        usual = median_low(lengths)
        alike = list(islice(cycle(pair for pair, n in zip(pairs, lengths, strict=True) if n == usual), 192))
        with Marian(arguments.marian, matched.bundle, scratch) as marian:
            race("Against Marian", {"ours": matched}, marian.settings, jobs(alike, "lines", 192, 20), rounds)
    if arguments.g2p and "g2p" in wanted:
        bundle, words = arguments.g2p
        torchscript = Translator(bundle, device="cpu", backend="torchscript")

        def peer(beam_size: int, _: bool) -> dict:
            return {
                "the same weights as TorchScript": ours(
                    torchscript, DecodeOptions(beam_size=beam_size), False
                )
            }

        race("g2p", both_variants(bundle), peer, jobs(PairFiles(words).read(), "words", 1000, 100), rounds)
    for python, folder, model, bundle in arguments.imported if "imported" in wanted else []:
        from peer_toolkits import Toolkit, parity

        with Toolkit(python, model, folder) as toolkit:
            variants = both_variants(bundle)
            parity(toolkit, variants["ours, exact"], lines)
            settings = partial(toolkit.settings, variants["ours"].bundle.spec.length_cap)
            race(f"Against {toolkit.name}", variants, settings, jobs(pairs, "lines", 1000, 100), rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
