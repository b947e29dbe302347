"""A run's validation pairs, in a half to fit to and a half to judge on."""

import random
from collections.abc import Iterator

import torch

from s2s_export.model.run import Run
from s2s_export.runtime.batching import pad, plan_batches
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.text.pairs import References
from s2s_export.text.tokenizers import END


def calibration_pairs(run: Run) -> list[tuple[str, str]]:
    """Half of the sources, each with its first reference: all that scales, ranks and a shortlist may see."""
    return [(source, targets[0]) for source, targets in _shuffled(run)[0::2]]


def held_out_references(run: Run) -> References:
    """The other half, which judges the result."""
    return dict(_shuffled(run)[1::2])


def _shuffled(run: Run) -> list[tuple[str, list[str]]]:
    """In an order that does not depend on the file's, which may be sorted."""
    lines = sorted(run.validation().items())
    return random.Random(0).sample(lines, len(lines))


def forced_batches(
    run: Run, pairs: list[tuple[str, str]], options: DecodeOptions = DEFAULT_OPTIONS
) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
    """source [batch, source], lengths [batch] and target [batch, time], with its end token."""
    sources = run.source.encode([source for source, _ in pairs])
    targets = [[*ids, END] for ids in run.target.encode([target for _, target in pairs])]
    for batch in plan_batches([len(source) for source in sources], options, workers=1):
        source, lengths = pad([sources[line] for line in batch])
        target, _ = pad([targets[line] for line in batch])
        yield torch.from_numpy(source), torch.from_numpy(lengths), torch.from_numpy(target)
