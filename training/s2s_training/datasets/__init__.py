"""The corpora that --dataset names."""

from collections.abc import Callable
from typing import NamedTuple

from s2s_export.errors import OptionError
from s2s_training.corpus import Corpus
from s2s_training.datasets import multi30k, numbers


class Dataset(NamedTuple):
    load: Callable[[], Corpus]
    recipe: str


_DATASETS = {"multi30k": Dataset(multi30k.load, "default"), "numbers": Dataset(numbers.load, "numbers")}


def find_dataset(name: str) -> Dataset:
    if name not in _DATASETS:
        raise OptionError(f"unknown data set {name!r}: choose from {', '.join(_DATASETS)}")
    return _DATASETS[name]
