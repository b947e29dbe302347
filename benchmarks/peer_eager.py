"""A classic-lstm bundle's own weights in plain eager PyTorch, as a peer."""

from collections.abc import Callable
from functools import partial
from itertools import batched

import torch
from plain_lstm import PlainLstm

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.run.tensors import load_tensors
from s2s_export.runtime.backends.protocol import pad


def settings(
    bundle: Bundle, beam_size: int, single: bool, device: str = "cpu"
) -> dict[str, Callable[[list[str]], list[str]]]:
    model = PlainLstm.from_ours(load_tensors(bundle.path(WEIGHTS))).to(device).eval()
    cores = torch.get_num_threads()

    def translate(batch: int, threads: int, lines: list[str]) -> list[str]:
        torch.set_num_threads(threads)
        sources = bundle.source.encode(lines)
        order, outputs = sorted(range(len(lines)), key=lambda line: len(sources[line])), {}
        for chosen in batched(order, batch, strict=False):
            source, lengths = map(torch.from_numpy, pad([sources[line] for line in chosen]))
            cap = bundle.spec.length_cap.for_source(source.size(1))
            outputs |= zip(chosen, model.translate(source.to(device), lengths, beam_size, cap), strict=True)
        torch.set_num_threads(cores)
        return [
            bundle.target.join([bundle.target.tokens[id_] for id_ in outputs[line]])
            for line in range(len(lines))
        ]

    choices = (
        [(1, 1), (1, cores)] if single else [(16, cores), (64, cores)] if device == "cpu" else [(256, cores)]
    )
    return {
        f"eager PyTorch: {threads} threads, batch {batch}": partial(translate, batch, threads)
        for batch, threads in choices
    }
