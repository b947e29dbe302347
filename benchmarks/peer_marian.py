"""Marian's `s2s` model in packed int8 as a peer, and one of ours of its size.

Both are untrained, take a bundle's vocabularies and shortlist, and never end a line before its cap.
"""

import itertools
import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from msgspec.structs import replace
from pipe import Pipe

from s2s_export import api
from s2s_export.bundle.contract import SHORTLIST
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.bundle.spec import LengthCap
from s2s_export.importers.bundle import rebuild_run
from s2s_export.model.config import ModelConfig
from s2s_export.run.folder import RUN_FORMAT, Run, with_checksums
from s2s_export.run.tensors import save_tensors
from s2s_export.runtime.backends.devices import usable_cores
from s2s_export.runtime.backends.shortlist import Shortlist
from s2s_export.text.tokenizers import END
from s2s_training.prepare import add_data

_EMBEDDING, _SIZE, _NEVER = 256, 512, -100
# Marian's decoder has two GRU cells, with the context between them, and a narrow layer before the output.
_OF_ITS_SIZE = ModelConfig(
    cell="gru",
    encoder_size=_SIZE,
    bridge="mean",
    decoder_size=_SIZE,
    decoder_layers=2,
    input_feeding=True,
    attention="additive",
    head="bottleneck",
    head_activation="tanh",
)


def export_ours(like: Bundle, lines: list[str], folder: Path) -> Path:
    (folder / "run").mkdir()
    rebuild_run(like, folder / "run")
    add_data(Run.open(folder / "run"), None, [(line, "?") for line in lines[:20]])
    record = RUN_FORMAT.read(folder / "run")
    spec = replace(record.spec, architecture=msgspec.to_builtins(_OF_ITS_SIZE), length_cap=LengthCap(1, 1))
    RUN_FORMAT.write(folder / "run", replace(record, spec=spec))
    run = Run.open(folder / "run")
    torch.manual_seed(1)
    weights = run.new_model().state_dict()
    weights["output.linears.0.bias"][END] = _NEVER
    save_tensors(run.folder / WEIGHTS, weights)
    RUN_FORMAT.write(run.folder, with_checksums(run.record, run.folder, WEIGHTS))
    api.export(run, out=folder / "bundle", formats=["onnx"])
    print(f"\nOurs has {sum(tensor.numel() for tensor in weights.values()):,} parameters")
    return folder / "bundle"


class Marian(Pipe):
    def __init__(self, python: Path, bundle: Bundle, folder: Path) -> None:
        self._bundle, self._folder = bundle, folder
        for side, tokenizer in [("source", bundle.source), ("target", bundle.target)]:
            tokens = [
                "</s>",
                "<unk>",
                *(f"t{id_}" for id_ in range(2, len(tokenizer))),
            ]  # ids need no escaping
            (folder / f"{side}.json").write_text(json.dumps({token: id_ for id_, token in enumerate(tokens)}))
            (folder / side).write_text("t4 t5\n")
        shortlist = Shortlist.load(bundle.read(SHORTLIST))
        self._shortlist = (
            f"--shortlist {folder}/lexicon {len(shortlist.common)} {shortlist.likely.shape[1]} 0"
        )
        links = ((t, s) for s, row in enumerate(shortlist.likely.tolist()) for t in row if min(s, t) > END)
        (folder / "lexicon").write_text("".join(f"t{t} t{s} 0.01\n" for t, s in links))
        training = (
            f"-m pymarian train --type s2s --dim-emb {_EMBEDDING} --dim-rnn {_SIZE} -t source target "
            "-v source.json target.json -m model.npz --seed 1 --cpu-threads 1 --after-batches 1 --quiet"
        )
        subprocess.run([python.absolute(), *training.split()], cwd=folder, check=True)
        weights = dict(np.load(folder / "model.npz"))
        weights["decoder_ff_logit_l2_b"][0, 0] = _NEVER
        np.savez(folder / "model.npz", **weights)
        print(f"Marian has {sum(array.size for array in weights.values() if array.ndim == 2):,} parameters")
        super().__init__(python, "marian_worker.py")

    def settings(self, beam_size: int, single: bool) -> dict[str, Callable[[list[str]], list[str]]]:
        folder, source, target = self._folder, self._bundle.source, self._bundle.target

        def flags(threads: int, batch: int, shortlist: bool) -> str:
            return (
                f"-m {folder}/model.npz -v {folder}/source.json {folder}/target.json --quiet "
                f"--beam-size {beam_size} --cpu-threads {threads} --mini-batch {batch} --maxi-batch 1000 "
                "--maxi-batch-sort src --workspace 256 --max-length-factor 1 --quiet-translation "
                "--optimize --gemm-type packed8 "  # as it loads: an s2s model from `convert` crashes it
                f"{'--skip-cost' * (beam_size == 1)} {self._shortlist * shortlist}"
            )

        def translate(key: tuple[int, int, bool], lines: list[str]) -> list[str]:
            spelled = [" ".join(f"t{id_}" for id_ in ids[:-1]) for ids in source.encode(lines)]
            outputs = self.request(flags=flags(*key), lines=spelled)
            return [
                target.join([target.tokens[int(token[1:])] for token in output.split()]) for output in outputs
            ]

        choices = itertools.product(
            [1 if single else usable_cores()], [1] if single else [8, 32], [True, False]
        )
        return {
            f"Marian: {key[0]} threads, batch {key[1]}" + ", shortlist" * key[2]: partial(translate, key)
            for key in choices
        }
