"""Training speed of classic-lstm against a plain implementation, on the very same batches, in one run."""

import argparse
import random
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import replace
from plain_lstm import PlainLstm
from timing import rates_in_turns

from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.text.pairs import PairFiles
from s2s_export.text.tokenizers import PAD, train_tokenizer
from s2s_training.distributed import Processes
from s2s_training.examples import Batch, Examples
from s2s_training.learner import Learner, StepInputs
from s2s_training.recipe import load_recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--source", "--target"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--batches", type=int, default=3)
    parser.add_argument("--warm-up", type=int, default=12, help="steps before any is timed")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    recipe, pairs, cpu = (
        load_recipe("classic-lstm"),
        PairFiles(arguments.source, arguments.target).read(),
        torch.device("cpu"),
    )
    config, (sources, targets) = recipe.training, zip(*pairs, strict=True)
    source, target = train_tokenizer(recipe.source, sources), train_tokenizer(recipe.target, targets)
    examples = Examples.encode(pairs, source, target, config.max_length, "training")
    chosen = examples.batch_rows(config.batch_size, np.random.default_rng(0))[
        : arguments.batches + arguments.warm_up
    ]
    every = [examples.batch(rows, cpu) for rows in chosen]
    batches, earlier = every[: arguments.batches], every[arguments.batches :]

    learners = {
        name: Learner(Seq2Seq(recipe.model, len(source), len(target)), settings, Processes(cpu))
        for name, settings in {
            "ours": config,
            "ours, whole gradient": replace(config, thin_gradient=False),
        }.items()
    }
    plain = PlainLstm(len(source), len(target), recipe.model.source_embedding, recipe.model.encoder_size)
    optimizer = torch.optim.Adam(plain.parameters())

    def train_ours(learner: Learner, batches: list[Batch] = batches) -> None:
        for step, batch in enumerate(batches):
            teacher = [random.random() < config.teacher_forcing for _ in batch.target.T]
            learner.learn(StepInputs(step, batch, teacher, 1 / int((batch.target != PAD).sum())))

    def train_plain() -> None:
        for batch in batches:
            optimizer.zero_grad()
            plain(*batch, config.teacher_forcing).backward()
            torch.nn.utils.clip_grad_norm_(plain.parameters(), config.clip_norm)
            optimizer.step()

    random.seed(0)
    # An untrained model finds all words alike, which leaves little gradient to thin.
    train_ours(learners["ours"], earlier)
    tokens = sum(int((batch.target != PAD).sum()) for batch in batches)
    rates = rates_in_turns(
        {name: partial(train_ours, each) for name, each in learners.items()} | {"plain": train_plain},
        tokens,
        arguments.rounds,
    )
    print(f"Vocabularies of {len(source):,} and {len(target):,}; {torch.get_num_threads()} threads")
    for name, model in ({name: each.model for name, each in learners.items()} | {"plain": plain}).items():
        size, ratio = sum(p.numel() for p in model.parameters()), rates[name].median / rates["plain"].median
        print(f"{name}: {size:,} parameters, {rates[name]} target tokens a second, {ratio:.2f}x")


if __name__ == "__main__":
    main()
