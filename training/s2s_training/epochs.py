"""Each epoch's examples and batches, which follow from the seed and the epoch's number."""

import random

import numpy as np

from s2s_export.runtime.backends.protocol import Ids, Model
from s2s_training.augmentation import Augmenter
from s2s_training.examples import Examples
from s2s_training.recipe import Recipe
from s2s_training.schedule import fitting_batch_size


class Epochs:
    def __init__(self, examples: Examples, model: Model, recipe: Recipe) -> None:
        self._examples, self._model, self._config = examples, model, recipe.training
        self._share = recipe.text.augmented_share if model.spec.text else 0
        self._augmenter = Augmenter(model, examples.masked) if self._share else None
        self._batch_size = fitting_batch_size(self._config, len(examples))
        self.steps = len(examples.batch_rows(self._batch_size, np.random.default_rng(0)))

    def examples(self, epoch: int) -> Examples:
        """In each epoch, other pairs are rewritten."""
        if self._augmenter is None:
            return self._examples
        rng, pairs = random.Random(f"{self._config.seed} {epoch}"), self._examples.masked
        rows = rng.sample(range(len(pairs)), round(self._share * len(pairs)))
        rewrites = {row: self._augmenter.rewritten(pairs[row], rng) for row in rows}
        return self._examples.with_rewrites(rewrites, self._model, self._config.max_length)

    def batches(self, epoch: int) -> list[tuple[Examples, Ids]]:
        """Rewrites change the number of batches a little, so a few may be left out or repeated."""
        examples = self.examples(epoch)
        rows = examples.batch_rows(self._batch_size, np.random.default_rng([self._config.seed, 0, epoch]))
        return [(examples, rows[step % len(rows)]) for step in range(self.steps)]
