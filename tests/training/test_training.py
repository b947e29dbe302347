import json
import logging
import os
import random
import signal
import subprocess
import sys

import pytest
import torch
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from s2s_export import Translator
from s2s_export.run.folder import Run
from s2s_export.run.tensors import load_tensors
from s2s_training import learner, loop
from samples import captions, number_pairs, set_options, tiny_training, write_pairs

S2S = [sys.executable, "-m", "s2s_export"]
BUSY = {"epochs": 70, "teacher_forcing": 0.9, "average_decay": 0.9, "half_weights": False}
KILLED_AT_A_STEP = """
import signal
from s2s_training.learner import Learner
learn = Learner.learn

def learn_or_die(self, inputs):
    if inputs.step == {step}:
        signal.raise_signal(signal.SIGKILL)
    return learn(self, inputs)

Learner.learn = learn_or_die
import s2s_export.__main__
"""


def weights(run):
    return load_tensors(run / "weights.safetensors")


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def assert_same_training(run, other):
    torch.testing.assert_close(weights(run), weights(other), rtol=0, atol=0)
    assert [line | {"seconds": 0} for line in metrics(run)] == [
        line | {"seconds": 0} for line in metrics(other)
    ]


@pytest.fixture
def validate_each_epoch(monkeypatch):
    monkeypatch.setattr(loop.Schedule, "validation_steps", property(lambda self: self.epoch_steps))


def before_step(monkeypatch, number, action):
    def learn(self, inputs):
        if inputs.step == number:
            action(self)
        return original(self, inputs)

    original = learner.Learner.learn
    monkeypatch.setattr(learner.Learner, "learn", learn)


def test_a_run_holds_its_metrics_three_ways(numbers):
    history = metrics(numbers / "run")
    assert history[-1]["loss"] < history[0]["loss"]
    events = EventAccumulator(str(numbers / "run" / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx([line["loss"] for line in history])
    assert (numbers / "run" / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_seed_decides_the_weights(s2s, tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        assert s2s(*tiny_training(tmp_path, seed=seed), "--out", tmp_path / name)[0] == 0
    assert_same_training(tmp_path / "a", tmp_path / "b")
    assert metrics(tmp_path / "a")[0]["loss"] != metrics(tmp_path / "c")[0]["loss"]


def test_ctrl_c_saves_and_the_same_command_goes_on(s2s, tmp_path, monkeypatch, validate_each_epoch, caplog):
    command = tiny_training(tmp_path, **BUSY | {"epochs": 4})
    assert s2s(*command, "--out", tmp_path / "unbroken")[0] == 0
    before_step(monkeypatch, 9, lambda _: signal.raise_signal(signal.SIGINT))
    assert s2s(*command, "--out", tmp_path / "run")[0] == 130
    with caplog.at_level(logging.INFO):
        assert s2s(*command, "--out", tmp_path / "run", "--overwrite")[0] == 0
    assert "from step 10" in caplog.text
    assert_same_training(tmp_path / "run", tmp_path / "unbroken")


def test_a_death_during_any_save_resumes_to_the_same_weights(s2s, tmp_path, monkeypatch, validate_each_epoch):
    command = tiny_training(tmp_path, 60, **BUSY | {"epochs": 2})
    saves = []
    monkeypatch.setattr(os, "fsync", saves.append)
    assert s2s(*command, "--out", tmp_path / "unbroken")[0] == 0
    assert len(saves) > 8
    for fatal in range(len(saves)):
        turns = iter(range(99))
        monkeypatch.setattr(
            os, "fsync", lambda _, turns=turns, fatal=fatal: next(turns) == fatal and sys.exit()
        )
        with pytest.raises(SystemExit):
            s2s(*command, "--out", tmp_path / str(fatal))
        assert s2s(*command, "--out", tmp_path / str(fatal))[0] == 0
        assert_same_training(tmp_path / str(fatal), tmp_path / "unbroken")


@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_weights(tmp_path):
    command = [*S2S, *map(str, tiny_training(tmp_path, **BUSY | {"epochs": 150})), "--out"]
    subprocess.run([*command, tmp_path / "unbroken"], check=True)
    for step in (230, 470):  # each past a save, and before the next
        program = [sys.executable, "-c", KILLED_AT_A_STEP.format(step=step), *command[len(S2S) :]]
        assert subprocess.run([*program, tmp_path / "run"]).returncode == -signal.SIGKILL
        assert (tmp_path / "run" / "state.safetensors").exists()
    assert not Run.open(tmp_path / "run").record.finished
    subprocess.run([*command, tmp_path / "run"], check=True)
    assert_same_training(tmp_path / "run", tmp_path / "unbroken")


def test_a_run_is_never_overwritten_unasked(s2s, refused, tmp_path):
    run = tmp_path / "run"
    assert s2s(*tiny_training(tmp_path), "--out", run)[0] == 0
    before = {path: path.read_bytes() for path in run.glob("*.*") if path.name != ".lock"}
    assert s2s(*tiny_training(tmp_path), "--out", run)[0] == 0
    with FileLock(run / ".lock"):
        assert "another process" in refused(*tiny_training(tmp_path, seed=2), "--out", run, "--overwrite")
    assert "--overwrite" in refused(*tiny_training(tmp_path, seed=2), "--out", run)
    assert "--overwrite" in refused(*tiny_training(tmp_path, pairs=99), "--out", run)
    assert {path: path.read_bytes() for path in before} == before
    assert s2s(*tiny_training(tmp_path, seed=2), "--out", run, "--overwrite")[0] == 0
    assert Run.open(run).record.recipe["training"]["seed"] == 2


def test_nan_stops_and_keeps_the_last_good_weights(s2s, tmp_path, monkeypatch, validate_each_epoch):
    before_step(monkeypatch, 9, lambda self: self.model.encoder.embedding.weight.data.fill_(float("nan")))
    status, _, errors = s2s(*tiny_training(tmp_path, epochs=5), "--out", tmp_path / "run")
    assert status == 1
    assert "NaN at step 10" in errors
    assert all(
        parameter.isfinite().all() for parameter in Run.open(tmp_path / "run").best_model().parameters()
    )


def test_early_stopping_keeps_the_best_weights(s2s, tmp_path, monkeypatch, validate_each_epoch):
    before_step(monkeypatch, 15, lambda self: self.model.output.tied_bias.data[5:6].add_(30))
    command = tiny_training(tmp_path, epochs=50, patience=2, keep_best="loss", average_decay=0)
    assert s2s(*command, "--out", tmp_path / "run")[0] == 0
    losses = [line["loss"] for line in metrics(tmp_path / "run")]
    assert len(losses) == 4
    assert Run.open(tmp_path / "run").spec.provenance.scores["validation"]["loss"] == losses[1] == min(losses)


def test_a_time_budget_ends_the_run(s2s, tmp_path):
    assert s2s(*tiny_training(tmp_path, epochs=10**6, minutes=0.005), "--out", tmp_path / "run")[0] == 0
    assert Run.open(tmp_path / "run").record.finished


def test_skipped_pairs_are_reported(s2s, tmp_path, caplog):
    command = tiny_training(tmp_path, max_length=60)
    valid = write_pairs(tmp_path / "valid", [*number_pairs(5), ("", "1"), ("two", " "), ("one " * 99, "1")])
    assert s2s(*command, "--valid-pairs", valid, "--out", tmp_path / "run")[0] == 0
    assert "Skipped 2 validation pairs that are empty" in caplog.text
    assert "Skipped 1 validation pairs with no tokens or more than 60" in caplog.text


def test_fine_tuning_the_shipped_model(s2s, refused, shipped_run, tmp_path):
    pairs = write_pairs(tmp_path / "pairs", [(line, "A cat sleeps.") for line in captions(40)])
    command = ["train", "--pairs", pairs, "--init", shipped_run, "--out", tmp_path / "run"]
    assert "fine-tuning keeps" in refused(*command, "--set", "model.cell=gru")
    assert s2s(*command, "--set", "training.epochs=10", "--set", "training.learning_rate=3e-3")[0] == 0
    run = Run.open(tmp_path / "run")
    assert run.pipeline(run.best_model()).translate(["Ein Mann rennt."])[0].text == "A cat sleeps."
    assert run.source.content == Run.open(shipped_run).source.content
    assert "Non-commercial" in run.spec.provenance.terms


def test_a_word_level_bundle_copies_an_unknown_word_as_typed(s2s, tmp_path):
    rng = random.Random(0)
    frames = [("Das ist von {} der Ball.", "That's {}'s ball."), ("Heute kommt {}.", "{} comes today.")]
    names = ["".join(rng.choices("bcdfgh", k=8)) for _ in range(300)]
    pairs = [[side.format(name) for side in rng.choice(frames)] for name in names]
    sizes = dict.fromkeys(["source_embedding", "target_embedding", "encoder_size", "decoder_size"], 32)
    training = {"epochs": 12, "batch_size": 16, "learning_rate": 0.01}
    command = ["train", "--pairs", write_pairs(tmp_path / "pairs", pairs), "--recipe", "classic-lstm"]
    assert s2s(*command, *set_options(model=sizes, training=training), "--out", tmp_path / "run")[0] == 0
    assert s2s("export", tmp_path / "run", "--out", tmp_path / "bundle", "--format", "torchscript")[0] == 0
    assert {"loss", "perplexity", "free_loss", "free_perplexity"} <= set(metrics(tmp_path / "run")[0])
    result = Translator(tmp_path / "bundle", backend="torchscript").translate(
        "Das ist von McCoy der Ball.", attention=True
    )
    most_attended = result.source_tokens[torch.tensor(result.attention[2]).argmax()]
    assert result.source_tokens == ("Das", "ist", "von", "McCoy", "der", "Ball", ".")
    assert result.text == f"that's {most_attended}'s ball."


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [15, 1])
def test_two_processes_train_as_one_does_at_the_same_total_batch(s2s, tmp_path, batch_size):
    keys = {
        "batch_size": batch_size,
        "half_weights": False,
        "teacher_forcing": 0.7,
        "epochs": 1 + batch_size // 5,
    }
    command = list(map(str, tiny_training(tmp_path, 60, {"dropout": 0}, **keys)))
    assert s2s(*command, "--out", tmp_path / "one")[0] == 0
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", "s2s_export"]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    loopback["PYTHONWARNINGS"] = "error:::s2s_training.cluster"  # only these processes run its code
    subprocess.run([*torchrun, *command, "--out", tmp_path / "two"], check=True, env=loopback, timeout=300)
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=1e-4)
    assert metrics(tmp_path / "two")[-1]["train_loss"] == pytest.approx(
        metrics(tmp_path / "one")[-1]["train_loss"]
    )
