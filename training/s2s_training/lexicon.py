"""Which target tokens each source token translates to, by IBM model 1. Export makes its shortlist of this."""

from itertools import chain, zip_longest

import numpy as np
import torch
from torch import Tensor

from s2s_export.text.tokenizers import PAD
from s2s_training.examples import Examples

_ROUNDS = 4
_MAX_LINKS = 8_000_000
_RANKS = 100


def learn_lexicon(examples: Examples, source_vocabulary: int, target_vocabulary: int) -> dict[str, Tensor]:
    """Returns `counts` [target vocabulary], and `likely` [source vocabulary, rank] padded with PAD."""
    links, slots = _links(examples, target_vocabulary)
    entries = np.unique(links)  # return_inverse would take several times the memory
    entry_of_link = np.searchsorted(entries, links)
    del links
    sources, targets = np.divmod(entries, target_vocabulary)
    probability = np.ones(len(entries))
    for _ in range(_ROUNDS):
        weights = probability[entry_of_link]
        weights /= np.bincount(slots, weights)[slots]
        expected = np.bincount(entry_of_link, weights)
        probability = expected / np.bincount(sources, expected)[sources]

    order = np.lexsort((-probability, sources))
    ranks = np.arange(len(order)) - np.searchsorted(sources, sources)
    kept = ranks < _RANKS
    likely = np.full((source_vocabulary, _RANKS), PAD, np.int32)
    likely[sources[kept], ranks[kept]] = targets[order][kept]
    counts = np.bincount(examples.target.ids, minlength=target_vocabulary)
    return {"counts": torch.from_numpy(counts), "likely": torch.from_numpy(likely)}


def merge_lexicons(old: dict[str, Tensor], new: dict[str, Tensor]) -> dict[str, Tensor]:
    """Keeps the old frequencies, and takes ranks from both in turn."""
    likely = torch.full_like(new["likely"], PAD)
    for source, ranked in enumerate(zip(old["likely"].tolist(), new["likely"].tolist(), strict=True)):
        in_turn = dict.fromkeys(chain.from_iterable(zip_longest(*ranked, fillvalue=PAD)))
        merged = [target for target in in_turn if target != PAD][:_RANKS]
        likely[source, : len(merged)] = torch.tensor(merged)
    return {"counts": old["counts"], "likely": likely}


def _links(examples: Examples, target_vocabulary: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns every pair of a source and a target token in one line, and numbers the target positions."""
    sizes = examples.source.lengths * examples.target.lengths
    rows = np.arange(0, len(examples), -(-int(sizes.sum()) // _MAX_LINKS))
    links, slots, first_slot = [], [], 0
    for chunk in np.array_split(rows, -(-len(rows) // 128)):
        source, target = examples.source.padded(chunk)[:, None, :], examples.target.padded(chunk)[:, :, None]
        real = (source != PAD) & (target != PAD)  # [line, target, source]
        links.append((source * target_vocabulary + target)[real])
        slots.append(first_slot + np.flatnonzero(real) // source.shape[2])
        first_slot += target.size
    return np.concatenate(links), np.concatenate(slots)
