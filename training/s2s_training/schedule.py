"""How long to train, in what batches, and at what rate. All of it follows from the step's number."""

import math
from dataclasses import dataclass

from s2s_training.recipe import TrainingConfig

_MOST_EPOCHS_PER_EFFORT = 2
_SMALLEST_BATCH = 16
_FEWEST_STEPS_BETWEEN_VALIDATIONS, _MOST_STEPS_BETWEEN_VALIDATIONS = 200, 2000


@dataclass(frozen=True)
class Schedule:
    config: TrainingConfig
    pairs: int

    @property
    def batch_size(self) -> int:
        """Smaller on a small corpus, which needs more updates than full batches would give."""
        wanted = max(_SMALLEST_BATCH, self.pairs // max(1, self.config.min_batches))
        return min(self.config.batch_size, wanted)

    @property
    def epoch_steps(self) -> int:
        return math.ceil(self.pairs / self.batch_size)

    @property
    def steps(self) -> int:
        scale = min(_MOST_EPOCHS_PER_EFFORT, (self.pairs / 1000) ** (-1 / 3))
        return self.epoch_steps * (self.config.epochs or max(1, round(self.config.effort * scale)))

    @property
    def validation_steps(self) -> int:
        whole_epochs = self.epoch_steps * math.ceil(_FEWEST_STEPS_BETWEEN_VALIDATIONS / self.epoch_steps)
        return min(whole_epochs, _MOST_STEPS_BETWEEN_VALIDATIONS)

    def share_done(self, step: int, seconds: float) -> float:
        """A time budget hurries the schedule, so that the rate has still decayed when the time is up."""
        return max(step / self.steps, seconds / (60 * self.config.minutes) if self.config.minutes else 0)

    def rate_factor(self, step: int, seconds: float) -> float:
        warmup = min(self.config.warmup_steps, self.steps // 10)
        left = 1 - self.share_done(step, seconds)
        decay = left / self.config.decay_share if self.config.decay_share else 1
        return max(0, min(1, (step + 1) / (warmup + 1), decay))

    def teacher_forcing(self, step: int) -> float:
        return self.config.teacher_forcing * self.config.teacher_forcing_decay ** (step // self.epoch_steps)
