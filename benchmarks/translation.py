"""Text to text against CTranslate2, in one run. Needs `pip install ".[eval]" ctranslate2`.

The peer's folder holds its model, a vmap.txt, and sp.de.model and sp.en.model.
"""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ctranslate2
import sacrebleu
import sentencepiece
from timing import rates_in_turns

from s2s_export import DecodeOptions, Translator
from s2s_export.runtime.devices import usable_cores
from s2s_export.text.lines import read_lines

Translate = Callable[[list[str]], list[str]]

SINGLE_LINES = 300


def ours(translator: Translator, beam_size: int, single: bool) -> Translate:
    options = DecodeOptions(beam_size=beam_size)
    if single:
        return lambda lines: [translator.translate(lines[0], options).text]
    return lambda lines: [result.text for result in translator.translate_batch(lines, options)]


def peer_settings(folder: Path, beam_size: int, single: bool) -> dict[str, Translate]:
    source, target = (
        sentencepiece.SentencePieceProcessor(str(folder / f"sp.{x}.model")) for x in ("de", "en")
    )
    cores = usable_cores()

    def translate(engine: ctranslate2.Translator, shortlist: bool, batch: int, lines: list[str]) -> list[str]:
        pieces = [source.encode_as_pieces(lines[0])] if single else source.encode(lines, out_type=str)
        results = engine.translate_batch(
            pieces, beam_size=beam_size, use_vmap=shortlist, max_batch_size=batch
        )
        return [target.decode(result.hypotheses[0]) for result in results]

    settings = {}
    threads = [(1, 1), (1, cores)] if single else [(cores, 1), (1, cores)]
    for (inter, intra), compute in itertools.product(threads, ["int8", "float32"]):
        engine = ctranslate2.Translator(
            str(folder), compute_type=compute, inter_threads=inter, intra_threads=intra
        )
        for shortlist, batch in itertools.product([True, False], [1] if single else [8, 16, 32, 64]):
            name = f"{compute}, {inter} x {intra} threads, batch {batch}" + ", shortlist" * shortlist
            settings[name] = partial(translate, engine, shortlist, batch)
    return settings


def run(translate: Translate, lines: list[str], single: bool) -> list[str]:
    return [translate([line])[0] for line in lines] if single else translate(lines)


def fastest(settings: dict[str, Translate], lines: list[str], single: bool) -> str:
    """A short heat for all settings, then a final on all lines for the best three."""
    for sample, rounds, kept in [(lines[: len(lines) // 5], 1, 3), (lines, 2, 1)]:
        for translate in settings.values():
            translate(lines[:1])
        work = {name: partial(run, translate, sample, single) for name, translate in settings.items()}
        rates = rates_in_turns(work, len(sample), rounds)
        settings = {name: settings[name] for name in sorted(rates, key=rates.__getitem__)[-kept:]}
    return next(iter(settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--peer", "--source", "--target"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--model", type=Path, help="a bundle; the shipped one if none")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    sources, targets = read_lines(arguments.source), read_lines(arguments.target)
    fast, exact = (Translator(arguments.model, device="cpu", exact=exact) for exact in (False, True))

    print(f"{usable_cores()} cores, CTranslate2 {ctranslate2.__version__}, {arguments.rounds} rounds\n")
    print("| lines | beam | engine | lines a second: median (range) | to the peer | BLEU |")
    print("|---" * 6 + "|")
    for single, beam_size in itertools.product([False, True], [1, 5]):
        lines = sources[:SINGLE_LINES] if single else sources
        settings = peer_settings(arguments.peer, beam_size, single)
        best = fastest(settings, lines, single)
        peer = f"CTranslate2: {best}"
        engines = {
            "ours": ours(fast, beam_size, single),
            "ours, exact": ours(exact, beam_size, single),
            peer: settings[best],
        }
        work = {name: partial(run, translate, lines, single) for name, translate in engines.items()}
        bleu = {name: sacrebleu.corpus_bleu(go(), [targets[: len(lines)]]).score for name, go in work.items()}
        rates = rates_in_turns(work, len(lines), arguments.rounds)
        for name, rate in rates.items():
            shape = f"{len(lines):,}, {'one at a time' if single else 'together'}"
            ratio = rate.median / rates[peer].median
            print(
                f"| {shape} | {beam_size} | {name} | {rate} | {ratio:.2f}x | {bleu[name]:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
