"""CTranslate2 as a peer. Its folder holds a model, vmap.txt, sp.de.model and sp.en.model.

As a program it translates a file: FOLDER SETTINGS BEAM INPUT.
"""

import itertools
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

sys.modules.setdefault(
    "torch", None
)  # it would import torch for its converters, at a cost that is not its own
import ctranslate2  # noqa: E402
import sentencepiece  # noqa: E402

if sys.modules["torch"] is None:
    del sys.modules["torch"]


def settings(
    folder: Path, beam_size: int, single: bool, device: str = "cpu"
) -> dict[str, Callable[[list[str]], list[str]]]:
    source, target = (
        sentencepiece.SentencePieceProcessor(str(folder / f"sp.{x}.model")) for x in ("de", "en")
    )
    cores = os.process_cpu_count()

    @cache
    def engine(compute: str, inter: int, intra: int) -> ctranslate2.Translator:
        return ctranslate2.Translator(
            str(folder), device, compute_type=compute, inter_threads=inter, intra_threads=intra
        )

    def translate(key: tuple[str, int, int], shortlist: bool, batch: int, lines: list[str]) -> list[str]:
        pieces = [source.encode_as_pieces(lines[0])] if single else source.encode(lines, out_type=str)
        results = engine(*key).translate_batch(
            pieces, beam_size=beam_size, use_vmap=shortlist, max_batch_size=batch
        )
        return [target.decode(result.hypotheses[0]) for result in results]

    on_cpu = device == "cpu"
    choices = itertools.product(
        ["int8", "float32"] if on_cpu else ["float16"],
        [(1, 1), (1, cores)] if single or not on_cpu else [(cores, 1), (1, cores)],
        [True, False],
        [1] if single else [8, 16, 32] if on_cpu else [64, 256],
    )
    return {
        f"CTranslate2: {compute}, {inter} x {intra} threads, batch {batch}"
        + ", shortlist" * shortlist: partial(translate, (compute, inter, intra), shortlist, batch)
        for compute, (inter, intra), shortlist, batch in choices
    }


if __name__ == "__main__":
    _, folder, name, beam, path = sys.argv
    translate = settings(Path(folder), int(beam), single=False)[name]
    with Path(path).open(encoding="utf-8") as file:
        for block in itertools.batched(file, 2048, strict=False):
            print(*translate([line.rstrip("\n") for line in block]), sep="\n")
