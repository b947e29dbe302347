"""Telling which sources a model has been trained on, by hashes that a run can keep."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from s2s_export.run.folder import TRAINED_SOURCES, Run
from s2s_export.run.tensors import load_tensors, save_tensors
from s2s_export.runtime.backends.protocol import Ids
from s2s_export.text.tokenizers import TokenizerConfig


def source_hashes(sources: Iterable[str], config: TokenizerConfig) -> Ids:
    """Returns [source] hashes, which are equal for sources that the model reads alike."""
    keys = (config.fold_case(config.clean(source)).encode() for source in sources)
    return np.frombuffer(b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in keys), "<i8")


def save_trained_sources(folder: Path, hashes: Ids, parent: Run | None) -> None:
    hashes = np.union1d(hashes, trained_sources(parent)) if parent else np.unique(hashes)
    save_tensors(folder / TRAINED_SOURCES, {"hashes": torch.from_numpy(hashes)})


def trained_sources(run: Run) -> Ids:
    """Returns the hashes of the run's training sources, or none if it has no record of them."""
    path = run.path(TRAINED_SOURCES)
    return np.zeros(0, np.int64) if path is None else load_tensors(path)["hashes"].numpy()


def probably_trained_on(run: Run, corpus: Ids) -> np.ndarray:
    """Returns [source] bool. Without a record, a corpus with the run's validation lines is its own."""
    if len(trained := trained_sources(run)):
        return np.isin(corpus, trained)
    held_out = source_hashes(run.validation(), run.spec.source)
    is_its_own = 2 * np.isin(held_out, corpus).sum() > len(held_out)
    return ~np.isin(corpus, held_out) & is_its_own
