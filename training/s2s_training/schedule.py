"""How long to train, in what batches, and at what rate. All of it follows from the step's number."""

import math
from dataclasses import dataclass

from s2s_training.recipe import TrainingConfig

_MAX_EPOCHS_PER_EFFORT = 2
_SMALLEST_BATCH = 16
_SAMPLED_SHARE = 0.7
_MAX_VALIDATIONS = 15
_MIN_STEPS_BETWEEN_VALIDATIONS, _MAX_STEPS_BETWEEN_VALIDATIONS = 200, 2000


def fitting_batch_size(config: TrainingConfig, pairs: int) -> int:
    """Shrinks the batches of a small corpus, which needs more updates than full batches would give."""
    return min(config.batch_size, max(_SMALLEST_BATCH, pairs // max(1, config.min_batches)))


@dataclass(frozen=True)
class Schedule:
    config: TrainingConfig
    pairs: int
    epoch_steps: int

    @property
    def steps(self) -> int:
        scale = min(_MAX_EPOCHS_PER_EFFORT, (self.pairs / 1000) ** (-1 / 5))
        return self.epoch_steps * (self.config.epochs or max(1, round(self.config.effort * scale)))

    @property
    def validation_steps(self) -> int:
        fewest = max(_MIN_STEPS_BETWEEN_VALIDATIONS, self.steps / _MAX_VALIDATIONS)
        return min(self.epoch_steps * math.ceil(fewest / self.epoch_steps), _MAX_STEPS_BETWEEN_VALIDATIONS)

    def share_done(self, step: int, seconds: float) -> float:
        """A time budget hurries the schedule, so that the rate has still decayed when the time is up."""
        return max(step / self.steps, seconds / (60 * self.config.minutes) if self.config.minutes else 0)

    def rate_factor(self, step: int, seconds: float) -> float:
        warmup = min(self.config.warmup_steps, self.steps // 10)
        left = 1 - self.share_done(step, seconds)
        decay = left / self.config.decay_share if self.config.decay_share else 1
        return max(0, min(1, (step + 1) / (warmup + 1), decay))

    def sampled_words(self, step: int, seconds: float) -> int:
        """A sampled softmax leaves rare words too likely, so the training ends on the whole one."""
        return self.config.sampled_words if self.share_done(step, seconds) < _SAMPLED_SHARE else 0

    def teacher_forcing(self, step: int) -> float:
        return self.config.teacher_forcing * self.config.teacher_forcing_decay ** (step // self.epoch_steps)
