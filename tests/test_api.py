"""The Python API, from pairs in memory to an evaluation."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from s2s_export import BundleError, InputError, OptionError, Translator, api
from samples import TINY_SIZES, number_pairs, write_pairs

TINY = {f"model.{key}": value for key, value in TINY_SIZES.items()} | {"training.epochs": 2}
TEST = [
    ("twelve", "12"),
    ("ninety one", "19"),
    ("", "0"),
    ("six", "7"),
    ("six", "6"),
    ("four hundred", "400"),
]

QUIET_JOB = """
import asyncio, sys
from s2s_export import Translator, api
assert "torch" not in sys.modules and "onnxruntime" not in sys.modules

async def cell():  # a notebook runs each cell inside an event loop
    pairs = [(" ".join(str(number)), str(number)) for number in range(100, 200)]
    run = api.train(iter([*pairs, ("", "empty")]), out="run", recipe="g2p", settings={tiny}, device="cpu")
    assert run.warnings == ["Skipped 1 training pairs that are empty on a side."], run.warnings
    bundle = api.export(run, out="bundle")
    assert api.verify(bundle, run).passed
    report = api.evaluate(bundle, pairs[:9], baseline=run, exact=True)
    assert report.differences["chrf"].p_value == 1
    assert Translator(bundle, exact=True).translate(pairs[0][0]).text == report.lines[0].output

asyncio.run(cell())
"""


def test_the_whole_job_runs_on_pairs_in_memory_and_prints_nothing(tmp_path):
    command = [sys.executable, "-c", QUIET_JOB.format(tiny=TINY)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_pairs_in_memory_train_the_same_model_as_their_file(tmp_path, capfd):
    pairs, random_state = number_pairs(60), torch.get_rng_state()
    with torch.no_grad():
        first = api.train(dict(pairs), out=tmp_path / "first", settings=TINY, device="cpu", verbose=True)
    assert "Best weights" in capfd.readouterr().err
    assert torch.get_rng_state().equal(random_state)
    assert not logging.getLogger("s2s_training").handlers
    second = api.train(
        write_pairs(tmp_path / "p.tsv", pairs), out=str(tmp_path / "second"), settings=TINY, device="cpu"
    )
    assert capfd.readouterr() == ("", "")
    assert Path(first, "weights.safetensors").read_bytes() == Path(second, "weights.safetensors").read_bytes()
    assert (first.spec.provenance.data, second.spec.provenance.data) == ("Pairs given in Python", "p.tsv")
    assert "chrf" in second.spec.provenance.scores["validation"]


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        (["ab", "cd"], "pair 1 must be two strings"),
        (("a.de", "a.en"), "PairFiles"),
        ([("a", "b"), ("c", float("nan"))], "pair 2 must be two strings"),
        ([("a", "b", "c")], "pair 1 must be two strings"),
        ([{"source": "a", "target": "b"}], "pair 1 must be two strings"),
        ([("a\udce4", "b")], "wrong encoding"),
        ([], "no pairs"),
        (7, "not int"),
        ("missing.tsv", "cannot read"),
    ],
    ids=ascii,
)
def test_bad_pairs_are_refused_and_nothing_is_written(tmp_path, pairs, words):
    with pytest.raises(InputError, match=words):
        api.train(pairs, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused(numbers, tmp_path):
    run, bundle = numbers / "run", numbers / "bundle"
    for call, words in [
        (lambda: api.train(out=tmp_path), "either training pairs or a dataset"),
        (lambda: api.train(TEST, out=tmp_path, settings={"epochs": 1}), "did you mean training.epochs"),
        (lambda: api.export(run, out=tmp_path, formats="onnx"), "formats must be a list"),
        (lambda: api.export(run, out=tmp_path, config=api.ExportConfig(skip=["nothing"])), "skip"),
        (lambda: api.export(run, out=bundle), "already holds a bundle"),
        (lambda: api.evaluate(bundle, TEST, beams=2), "unknown option beams"),
        (lambda: api.evaluate(bundle, TEST).worst(by="speed"), "must be one of"),
    ]:
        with pytest.raises(OptionError, match=words):
            call()
    with pytest.raises(BundleError, match="is not a run"):
        api.export(bundle, out=tmp_path)
    with pytest.raises(InputError, match="list of strings"):
        api.verify(bundle, run, lines="twelve")


@pytest.mark.parametrize("kind", ["run", "bundle", "translator"])
def test_an_evaluation_has_each_line_s_result(numbers, kind):
    model = Translator(numbers / "bundle") if kind == "translator" else numbers / kind
    report = api.evaluate(model, TEST, beam_size=2)
    assert [(it.line, it.output, it.sequence_error) for it in report.lines] == [
        (1, "12", 0),
        (2, "91", 100),
        (4, "6", 0),
        (6, "400", 0),
    ]
    assert report.lines[2].references == ["7", "6"]
    assert report.sequence_error == 25
    assert report.worst(1) == report.worst(1, by="token_error") == [report.lines[1]]
    assert report.warnings == ["Skipped 1 test pairs that are empty on a side."]


def test_two_models_are_compared_line_by_line(s2s, numbers, fast, tmp_path):
    pairs = [(source, target.replace(" ", "")) for source, target in number_pairs(30)]
    report = api.evaluate(numbers / "bundle", pairs, baseline=fast)
    errors = report.differences["sequence_error"]
    assert (errors.baseline, errors.p_value < 0.001, errors.interval[1] < -80) == (100, True, True)
    assert report.lines[0].baseline_output == fast.translate(pairs[0][0]).text

    arguments = ["evaluate", "-m", numbers / "bundle", "--baseline", fast.bundle.folder, "--device", "cpu"]
    arguments += ["--pairs", write_pairs(tmp_path / "test.tsv", pairs)]
    printed = json.loads(s2s(*arguments, "--format", "json")[1])
    assert printed["differences"] == json.loads(json.dumps(report.to_dict()))["differences"]
    assert [line["output"] for line in printed["lines"]] == [line.output for line in report.lines]
    text = s2s(*arguments, "--worst", 2)[1]
    assert text.startswith(f"{report}\n")
    assert text.count("  reference  ") == 2
