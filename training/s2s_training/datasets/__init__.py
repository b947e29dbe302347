"""The corpora that --dataset names."""

import msgspec

from s2s_export.bundle.spec import Provenance
from s2s_export.errors import OptionError
from s2s_export.text.pairs import Pair
from s2s_training.corpus import Corpus
from s2s_training.datasets import multi30k, numbers

_DATASETS = {"multi30k": multi30k.load, "numbers": numbers.load}


def usual_recipe(dataset: str | None) -> str:
    return "numbers" if dataset == "numbers" else "default"


def load_corpus(
    dataset: str | None,
    train: list[Pair] | None,
    valid: list[Pair] | None,
    test: list[Pair] | None,
    origin: Provenance,
) -> Corpus:
    """Validation or test pairs that are given replace those of the dataset."""
    if dataset is None:
        return Corpus(train or [], valid, test, origin)
    if dataset not in _DATASETS:
        raise OptionError(f"unknown data set {dataset!r}: choose from {', '.join(_DATASETS)}")
    known = _DATASETS[dataset]()
    valid, test = known.valid if valid is None else valid, known.test if test is None else test
    provenance = msgspec.structs.replace(known.provenance, command=origin.command)
    return Corpus(known.train, valid, test, provenance, known.language)
