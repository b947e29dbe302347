"""A run's validation pairs, as export fits to them."""

from collections.abc import Iterator

import torch

from s2s_export.model.run import Run
from s2s_export.runtime.batching import pad, plan_batches
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.text.tokenizers import END


def validation_pairs(run: Run) -> list[tuple[str, str]]:
    """Each source with its first reference."""
    return [(source, targets[0]) for source, targets in run.validation().items()]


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
