"""What each decoding control and each other way in costs, beside the default path."""

import re
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import sacrebleu
from timing import rates_in_turns, row, table

from s2s_export import Translator
from s2s_export.runtime.backends.session import open_session

CONTROLS = [
    {"n_best": 5},
    {"attention": True},
    {"alignments": True},
    {"min_length": 8},
    {"no_repeat_ngram_size": 3},
    {"banned_words": ["dog", "a man"]},
    {"prefix": "Here"},
    {"glossary": {"Hund": "hound", "Mann": "gentleman"}},
    {"top_k": 10, "seed": 1},
    {"top_p": 0.9, "seed": 1},
]
_LINES, _LONE_LINES = 200, 30
_MIN_DICE = 0.6


def controls(translator: Translator, pairs: list[tuple[str, str]], rounds: int) -> None:
    sources, targets = map(list, zip(*pairs[:_LINES], strict=True))
    translator.score(sources[:1], targets[:1])  # opens the exact graphs
    work = {"the default: beam 5": partial(translator.translate_batch, sources)}
    work |= {
        f"`{name}`": partial(translator.translate_batch, sources, **each)
        for each in CONTROLS
        for name in [*each][:1]
    }
    work["`score`"] = partial(translator.score, sources, targets)
    work["`stream_tokens`, one line at a time"] = lambda: [
        [*translator.stream_tokens(line)] for line in sources
    ]
    table(f"Controls, on {len(sources)} lines", "with", "lines a second: median (range)")
    for name, rate in rates_in_turns(work, len(sources), rounds).items():
        row(name, rate)


def glossary(translator: Translator, pairs: list[tuple[str, str]]) -> None:
    """Its terms are capitalised source words, each with the reference word that it mostly comes with."""
    words = [
        (set(re.findall(r"(?<= )[A-ZÄÖÜ]\w{3,}", a)), set(re.findall(r"\b[a-z]{3,}\b", b))) for a, b in pairs
    ]
    sources, targets = (Counter(word for sides in words for word in sides[side]) for side in (0, 1))
    both = Counter(link for sides in words for link in product(*sides))
    dice = {(a, b): 2 * count / (sources[a] + targets[b]) for (a, b), count in both.items() if count > 2}
    terms = {a: b for a, b in sorted(dice, key=lambda link: (dice[link], link)) if dice[a, b] >= _MIN_DICE}
    wanted = [(line, terms[word]) for line, (found, _) in enumerate(words) for word in found if word in terms]
    table(
        f"A glossary of {len(terms)} terms, met {len(wanted)} times in {len(pairs):,} lines",
        "glossary",
        "terms that appear",
        "BLEU",
    )
    for name, given in {"without": {}, "with": terms}.items():
        outputs = [found.text for found in translator.translate_batch([a for a, _ in pairs], glossary=given)]
        share = np.mean(
            [bool(re.search(rf"\b{term}\b", outputs[line], re.IGNORECASE)) for line, term in wanted]
        )
        row(name, f"{share:.1%}", f"{sacrebleu.corpus_bleu(outputs, [[b for _, b in pairs]]).score:.1f}")


def commands(translator: Translator, source: Path, target: Path, folder: Path) -> None:
    """Whole processes, each run once. The files stand in for validation data too."""
    bundle, run, files = (
        translator.bundle.folder,
        folder / "rebuilt",
        ["--source", source, "--target", target],
    )
    steps = {
        "import": [bundle, "--valid-source", source, "--valid-target", target, "--out", run],
        "export": [run, "--out", folder / "exported"],
        "verify": [folder / "exported", run],
        "export --single-file": [run, "--out", folder / "model.onnx"],
        "score": ["-m", bundle, *files],
        "evaluate": ["-m", bundle, *files],
    } | (
        {"cluster": [source, "-m", bundle, "-o", folder / "rows", "--address", "local"]}
        if find_spec("ray")
        else {}
    )
    table("Commands", "`s2s`", "seconds")
    for name, arguments in steps.items():
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "s2s_export", *name.split(), *map(str, arguments)],
            check=True,
            capture_output=True,
        )
        row(f"`{name}`", f"{time.perf_counter() - start:.1f}")


def single_file(translator: Translator, path: Path, lines: list[str], rounds: int) -> None:
    exact, session = Translator(translator.bundle.folder, device="cpu", exact=True), open_session(path)
    lines = lines[:_LONE_LINES]
    work = {
        "the single file": lambda: [
            session.run(["ids"], {"source": np.array([ids])}) for ids in exact.pipeline.encode(lines)
        ],
        "`Translator`, exact": lambda: [exact.translate(line) for line in lines],
    }
    table("One line at a time, beam 5", "system", "lines a second: median (range)")
    for name, rate in rates_in_turns(work, len(lines), rounds).items():
        row(name, rate)
