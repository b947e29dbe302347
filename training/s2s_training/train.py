"""A whole training: start or resume a run, train it, and score its best weights."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import msgspec
import torch

from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.errors import OptionError
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.run.folder import CHECKPOINT, LOCK, RUN_FORMAT, Run, with_checksums
from s2s_export.runtime.options import DEFAULT_OPTIONS
from s2s_export.text.pairs import group_references
from s2s_export.text.tokenizers import fitted_config
from s2s_training.corpus import Corpus
from s2s_training.distributed import Processes, join_processes
from s2s_training.epochs import Epochs
from s2s_training.learner import Learner
from s2s_training.loop import Trainer
from s2s_training.prepare import Splits, start_run
from s2s_training.recipe import Recipe, TrainingConfig
from s2s_training.reports import describe
from s2s_training.validation import decode_and_score, loss_scores

log = logging.getLogger(__name__)


def train_run(
    recipe: Recipe, corpus: Corpus, folder: Path, device: str, overwrite: bool, parent: Run | None
) -> Run:
    """Trains into `folder`. If the same training stopped there, it continues."""
    with join_processes(device) as processes, torch.random.fork_rng(devices=[]), torch.enable_grad():
        return replace(_train(recipe, corpus, folder, processes, overwrite, parent), folder=folder)


def _train(
    recipe: Recipe, corpus: Corpus, folder: Path, processes: Processes, overwrite: bool, parent: Run | None
) -> Run:
    config = recipe.training
    origin = [corpus.digest(), parent and RUN_FORMAT.stored_fields(parent.folder)]
    splits = None
    if processes.leads and not _resumes(folder, recipe, origin, overwrite):
        _check_replaceable(folder, overwrite, parent)
        source = recipe.source if parent else fitted_config(recipe.source, [it for it, _ in corpus.train])
        ready = corpus.ready(source, parent)
        with RUN_FORMAT.staged(folder) as staging:
            splits = start_run(staging, recipe, ready, _fingerprint(recipe, origin), parent)
            _check_replaceable(folder, overwrite, parent)  # another training may have taken it meanwhile

    with _locked(folder) if processes.leads else nullcontext(), processes.shared(folder) as local:
        run = Run.open(local)
        if run.record.finished:
            log.info("%s already holds this training, finished.", folder)
            return run
        if splits is None:
            ready = corpus.ready(run.spec.source, parent, begun=run)
            splits = Splits.encode(ready, run, config.max_length)
        model = _initial_model(run, config) if parent is None else _inherited_model(run, parent)
        trainer = Trainer(
            run, splits, Learner(model, config, processes), processes, Epochs(splits.train, run, recipe)
        )
        log.info(
            "Training %s parameters on %s: %d pairs, vocabularies of %d and %d, from step %d of %d.",
            f"{sum(parameter.numel() for parameter in model.parameters()):,}",
            *(processes.device, len(splits.train), len(run.source), len(run.target)),
            *(trainer.progress.step, trainer.schedule.steps),
        )
        trainer.train()
        if processes.leads:
            _finish(run, splits, config, processes.device)
        return Run.open(local)


def _fingerprint(recipe: object, origin: list[Any]) -> str:
    return hashlib.sha256(msgspec.json.encode([recipe, *origin])).hexdigest()


def _resumes(folder: Path, recipe: Recipe, origin: list[Any], overwrite: bool) -> bool:
    """The same training is kept even with `overwrite`, which may be meant for its bundle."""
    if not RUN_FORMAT.is_in(folder):
        return False
    # By the recipe as it was stored, which lacks any key that a later release has added.
    stored = RUN_FORMAT.stored_fields(folder)
    same = stored.get("fingerprint") == _fingerprint(stored.get("recipe"), origin)
    same = same and msgspec.convert(msgspec.to_builtins(recipe) | stored["recipe"], Recipe) == recipe
    if not same and not overwrite:
        raise OptionError(
            f"{folder} holds a run with other data or settings: name another folder, or pass --overwrite"
        )
    return same


def _check_replaceable(folder: Path, overwrite: bool, parent: Run | None) -> None:
    RUN_FORMAT.check_free(folder, overwrite, keeping=parent.folder if parent else None)
    if RUN_FORMAT.is_in(folder):
        with _locked(folder):
            pass


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(folder / LOCK, blocking=False):
            for leftover in folder.glob(".*.partial"):  # from a save that was killed
                leftover.unlink()
            yield
    except filelock.Timeout as error:
        raise OptionError(f"another process is training {folder}") from error


def _initial_model(run: Run, config: TrainingConfig) -> Seq2Seq:
    torch.manual_seed(config.seed)
    model = run.new_model()
    if config.init_range:
        for name, parameter in model.named_parameters():
            if ".norm." not in name:
                torch.nn.init.uniform_(parameter, -config.init_range, config.init_range)
    return model


def _inherited_model(run: Run, parent: Run) -> Seq2Seq:
    model = run.new_model()  # not the parent's own, as the dropout may differ
    model.load_state_dict(parent.best_model().state_dict())
    return model


def _finish(run: Run, splits: Splits, config: TrainingConfig, device: torch.device) -> None:
    model, beam_size = run.best_model().to(device), DEFAULT_OPTIONS.beam_size
    parts = {"validation": (splits.valid, run.validation())}
    if splits.test is not None:
        parts["test"] = splits.test, group_references(splits.test.pairs)
    scores = {}
    for name, (examples, references) in parts.items():
        scorer = decode_and_score(run, model, references, beam_size)
        scores[name] = scorer.figures() | loss_scores(model, examples, config.runs_free)
        log.info("Best weights, %s, beam %d: %s", name, beam_size, describe(scores[name]))
        log.info("Its BLEU signature: %s", scorer.bleu_signature())
    spec = msgspec.structs.replace(
        run.spec, provenance=msgspec.structs.replace(run.spec.provenance, scores=scores)
    )
    record = msgspec.structs.replace(run.record, spec=spec, finished=True)
    RUN_FORMAT.write(run.folder, with_checksums(record, run.folder, WEIGHTS))
    (run.folder / CHECKPOINT).unlink()
