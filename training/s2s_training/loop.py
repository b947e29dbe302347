"""The training loop: step, validate, keep the best, save."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from tqdm import tqdm

from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.bundle.spec import shortfall
from s2s_export.errors import TrainingError
from s2s_export.run.folder import Run
from s2s_export.run.tensors import save_tensors
from s2s_export.runtime.backends.protocol import Ids
from s2s_training.checkpoint import Progress, Record, load_checkpoint, save_checkpoint
from s2s_training.distributed import Processes
from s2s_training.epochs import Epochs
from s2s_training.examples import Examples
from s2s_training.learner import Learner, StepInputs
from s2s_training.objective import VocabularySample
from s2s_training.prepare import Splits
from s2s_training.reports import describe, draw_curves, write_metrics
from s2s_training.schedule import Schedule
from s2s_training.validation import decode_and_score, loss_scores

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SAVES = 60
_MAX_VALIDATION_BATCHES = 32
_BAR = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"


@dataclass
class Trainer:
    run: Run
    splits: Splits
    learner: Learner
    processes: Processes
    epochs: Epochs

    def __post_init__(self) -> None:
        self.config = self.learner.config
        self.schedule = Schedule(self.config, len(self.splits.train), self.epochs.steps)
        # Batches are of like length, so each one's own count would favour the tokens of short lines.
        self._mean_batch_tokens = int(self.splits.train.target.lengths.sum()) / self.schedule.epoch_steps
        self.progress: Progress = load_checkpoint(self.run.folder, self.learner)

    def train(self) -> None:
        progress, schedule, leads = self.progress, self.schedule, self.processes.leads
        start, saved_at = time.monotonic() - progress.seconds, progress.seconds
        batches = self._batches()
        bar = tqdm(
            total=1.0,
            initial=self._share_done(),
            bar_format=_BAR,
            disable=None if leads and log.isEnabledFor(logging.INFO) else True,
        )
        with bar, _deferred_interrupt() as interrupted:
            while not self._is_over():
                began = time.monotonic()
                examples, rows = next(batches)
                share, tokens = self._step(examples, rows), int(examples.target.lengths[rows].sum())
                # Every process gets the same figures, so that all take the same turns below.
                loss, stop, progress.seconds = self.processes.total(
                    [share, interrupted.is_set(), time.monotonic() - start if leads else 0]
                )
                if not math.isfinite(loss):
                    raise self._diverged()
                progress.step += 1
                progress.summed_loss += loss
                progress.tokens += tokens
                speed = tokens / (time.monotonic() - began)
                bar.set_description_str(f"epoch {math.ceil(progress.step / schedule.epoch_steps)}", False)
                bar.set_postfix_str(
                    f"loss {progress.summed_loss / progress.tokens:.3f}, {speed:,.0f} tokens/s", False
                )
                bar.update(self._share_done() - bar.n)

                validates = progress.step % schedule.validation_steps == 0 or self._share_done() >= 1
                if validates:
                    if leads:
                        self._validate()
                    progress.history, progress.best = self.processes.from_leader(
                        (progress.history, progress.best)
                    )
                    progress.summed_loss, progress.tokens = 0, 0
                if leads and (validates or stop or progress.seconds - saved_at > _SECONDS_BETWEEN_SAVES):
                    self._save()
                    saved_at = progress.seconds
                if stop:
                    log.warning("Saved at step %d. Repeat the command to resume.", progress.step)
                    raise KeyboardInterrupt

    def _share_done(self) -> float:
        return min(1, self.schedule.share_done(self.progress.step, self.progress.seconds))

    def _is_over(self) -> bool:
        stale = len(self.progress.history) - 1 - self.progress.best
        if 0 < self.config.patience <= stale:
            log.info("Stopped early, after %d validations with no gain.", stale)
            return True
        return self._share_done() >= 1

    def _batches(self) -> Iterator[tuple[Examples, Ids]]:
        while True:
            epoch, done = divmod(self.progress.step, self.schedule.epoch_steps)
            yield from self.epochs.batches(epoch)[done:]

    def _step(self, examples: Examples, rows: Ids) -> float:
        """Returns the summed loss of this process's share of the batch."""
        processes, step = self.processes, self.progress.step
        rng = np.random.default_rng([self.config.seed, 1, step])
        torch.manual_seed(int(rng.integers(1 << 62)) + processes.rank)
        targets = examples.target.padded(rows)
        teacher = [rng.random() < self.schedule.teacher_forcing(step) for _ in targets.T]
        others = self.schedule.sampled_words(step, self.progress.seconds)
        sample = VocabularySample.draw(targets, len(self.run.target), others, rng, processes.device)
        own = rows[processes.rank :: processes.size]
        # Gradients are averaged over processes. One that has no line must still take part, at no weight.
        batch = examples.batch(own if len(own) else rows[:1], processes.device)
        weight = processes.size / self._mean_batch_tokens if len(own) else 0
        rate_factor = self.schedule.rate_factor(step, self.progress.seconds)
        loss = self.learner.learn(StepInputs(step, batch, teacher, weight, rate_factor, sample))
        return loss if len(own) else 0

    def _validate(self) -> None:
        progress, model = self.progress, self.learner.snapshot()
        scores = loss_scores(model, self.splits.valid, self.config.runs_free, _MAX_VALIDATION_BATCHES)
        if not math.isfinite(scores["loss"]):
            raise self._diverged()
        scores |= decode_and_score(self.run, model, self.run.validation(), beam_size=1).figures()
        epoch = progress.step / self.schedule.epoch_steps
        record = {"step": progress.step, "epoch": epoch, "seconds": progress.seconds}
        record |= {"train_loss": progress.summed_loss / progress.tokens} | scores
        progress.history.append(record)
        is_best = self._badness(record) <= self._badness(progress.history[progress.best])
        if is_best:
            progress.best = len(progress.history) - 1
            save_tensors(self.run.folder / WEIGHTS, model.state_dict())
        write_metrics(self.run.folder, progress.history)
        draw_curves(self.run.folder, progress.history, self.config.metric)
        shown = {name: value for name, value in record.items() if name.endswith(("loss", self.config.metric))}
        mark = " (best)" if is_best else ""
        log.info("Epoch %.3g, %.0f s: %s%s", epoch, progress.seconds, describe(shown), mark)

    def _badness(self, record: Record) -> tuple[float, float]:
        metric, criterion = self.config.metric, self.config.keep_best
        first = shortfall(metric, record[metric], 0) if criterion == "metric" else record[criterion]
        return first, record["loss"]

    def _save(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.learner.model.parameters()):
            raise self._diverged()
        save_checkpoint(self.run.folder, self.learner, self.progress)

    def _diverged(self) -> TrainingError:
        kept = f"{self.run} keeps the best weights so far" if self.progress.history else "no weights yet"
        return TrainingError(
            f"the loss turned NaN at step {self.progress.step + 1} ({kept}): lower training.learning_rate"
        )


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that the step can end and be saved. A second one stops at once."""
    event = threading.Event()

    def handle(*_: object) -> None:
        if event.is_set():
            raise KeyboardInterrupt
        event.set()

    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield event
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
