"""Our systems against a peer at its best settings, text to text, in turns."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import sacrebleu
from timing import fastest, rates_in_turns, row, table

from s2s_export import DecodeOptions, Translator

Translate = Callable[[list[str]], list[str]]
Peer = Callable[[int, bool], dict[str, Translate]]
"""From the beam size, and whether lines come one at a time, to its settings by name."""


class Job(NamedTuple):
    name: str
    sources: list[str]
    targets: list[str]
    single: bool = False


def one_by_one(translate: Translate, lines: list[str]) -> list[str]:
    return [translate([line])[0] for line in lines]


def ours(translator: Translator, options: DecodeOptions, single: bool) -> Translate:
    if single:
        return lambda lines: [translator.translate(line, options).text for line in lines]
    return lambda lines: [result.text for result in translator.translate_batch(lines, options)]


def race(
    title: str, translators: dict[str, Translator], peer: Peer, jobs: list[Job], rounds: int
) -> dict[tuple[int, bool], str]:
    """The peer's settings are chosen on the first job of each kind, and returned."""
    spec = next(iter(translators.values())).bundle.spec
    quality = "BLEU" if spec.metric == "bleu" else "% wrong"
    table(
        title,
        "lines",
        "beam",
        "system",
        "lines a second: median (range)",
        "to the peer",
        quality,
        "words a line",
    )
    chosen = {}
    for single in (False, True):
        for beam_size in (1, 5):
            settings = {
                name: partial(one_by_one, go) if single else go
                for name, go in peer(beam_size, single).items()
            }
            for job in (job for job in jobs if job.single == single):
                if (beam_size, single) not in chosen:
                    chosen[beam_size, single] = fastest(settings, job.sources)
                best, options = chosen[beam_size, single], DecodeOptions(beam_size=beam_size)
                systems = {
                    name: ours(translator, options, single) for name, translator in translators.items()
                }
                outputs = dict.fromkeys([*systems, best], [])  # noqa: RUF024

                def keep(name: str, translate: Translate, job: Job = job, outputs: dict = outputs) -> None:
                    outputs[name] = translate(job.sources)

                work = {
                    name: partial(keep, name, go) for name, go in (systems | {best: settings[best]}).items()
                }
                for translate in systems.values():
                    translate(job.sources[:2])
                rates = rates_in_turns(work, len(job.sources), rounds)
                for name, rate in rates.items():
                    if spec.metric == "bleu":
                        figure = sacrebleu.corpus_bleu(
                            outputs[name], [job.targets], lowercase=spec.target.lowercase, force=True
                        ).score
                    else:
                        figure = (
                            100
                            * sum(map(str.__ne__, outputs[name], job.targets, strict=True))
                            / len(job.targets)
                        )
                    words = sum(len(output.split()) for output in outputs[name]) / len(job.sources)
                    shape = f"{len(job.sources):,} {job.name}, {'one at a time' if single else 'together'}"
                    row(
                        shape,
                        beam_size,
                        name,
                        rate,
                        f"{rate.over(rates[best]):.2f}x",
                        f"{figure:.1f}",
                        f"{words:.1f}",
                    )
    return chosen
