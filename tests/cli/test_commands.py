import json
import os
import re
import subprocess
import sys

import pytest
import sacrebleu

from s2s_export.runtime.backends.devices import gpu_count
from samples import MULTI30K, captions, write_pairs

S2S = [sys.executable, "-m", "s2s_export"]


def test_translate_takes_arguments_files_and_standard_input(s2s, tmp_path):
    assert s2s("translate", "Ein Hund.", "", "Eine Frau.") == (0, "A dog.\n\nA woman.\n", "")
    (tmp_path / "in").write_text("Ein Hund.\n\nEine Frau.")
    assert s2s("translate", "-i", tmp_path / "in", "-o", tmp_path / "out") == (0, "", "")
    assert (tmp_path / "out").read_text() == "A dog.\n\nA woman.\n"
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    piped = subprocess.run(
        [*S2S, "translate"], input="Ein Mädchen.\n".encode(), capture_output=True, env=ascii_locale
    )
    assert (piped.stdout, piped.stderr) == (b"A girl.\n", b"")


def test_a_program_that_writes_a_line_and_waits_gets_its_answer():
    with subprocess.Popen(
        [*S2S, "translate"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        for line, answer in [(b"Ein Hund.\n", b"A dog.\n"), (b"Eine Frau.\n", b"A woman.\n")]:
            child.stdin.write(line)
            assert child.stdout.readline() == answer


def test_n_best_stays_on_one_line(s2s):
    _, text, _ = s2s("translate", "Ein Hund rennt.", "--n-best", 3)
    _, jsonl, _ = s2s("translate", "Ein Hund rennt.", "--n-best", 3, "--format", "jsonl")
    record = json.loads(jsonl)
    assert record["source"] == "Ein Hund rennt."
    assert [hypothesis["text"] for hypothesis in record["hypotheses"]] == text.removesuffix("\n").split("\t")
    assert len(record["hypotheses"]) == 3


def test_cut_outputs_are_counted(s2s):
    status, _, errors = s2s("translate", "Hund", captions(1)[0], "--max-length", 4)
    assert status == 0
    assert "1 of 2 outputs were cut" in errors


def test_a_failure_leaves_the_output_file_as_it_was(refused, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    source.write_bytes(b"Ein Hund.\nM\xe4dchen\n")
    output.write_text("old")
    assert "line 2" in refused("translate", "-i", source, "-o", output)
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [source, output]


def test_score_prints_one_number_for_each_pair(s2s, exact, tmp_path):
    best = exact.translate("Ein Hund rennt.")
    (tmp_path / "pairs").write_text(f"Ein Hund rennt.\t{best.text}\n\nEin Hund rennt.\tA cat.\n\tA cat.\n")
    right, blank, wrong, impossible = map(
        float, s2s("score", "-m", MULTI30K, "--pairs", tmp_path / "pairs")[1].splitlines()
    )
    assert right == pytest.approx(best.score, abs=1e-4)
    assert blank == 0 > right > wrong > impossible


def test_evaluate_agrees_with_sacrebleu(s2s, fast, tmp_path):
    sources = list(dict.fromkeys(captions(20)))
    targets = ["A man is running on the beach."] * len(sources)
    outputs = [translation.text for translation in fast.translate_batch(sources)]
    status, output, _ = s2s(
        "evaluate", "-m", MULTI30K, "--pairs", write_pairs(tmp_path / "p", zip(sources, targets, strict=True))
    )
    assert status == 0
    assert (
        f"{sacrebleu.corpus_bleu(outputs, [targets]).score:.2f}  nrefs:1|case:mixed|eff:no|tok:13a" in output
    )
    assert f"{sacrebleu.corpus_chrf(outputs, [targets]).score:.2f}" in output


def test_evaluate_takes_several_targets_of_a_source_as_references(s2s, tmp_path):
    pairs = [("Ein Hund.", "One hound."), ("Eine Frau.", "A lady."), ("Ein Hund.", "A dog.")]
    _, output, _ = s2s("evaluate", "--pairs", write_pairs(tmp_path / "p", pairs))
    assert "sequence error   50.00%" in output
    assert "token error      25.00%" in output


def test_info_describes_the_shipped_bundle(s2s):
    status, output, _ = s2s("info")
    assert status == 0
    assert all(words in output for words in ("Tatoeba", "CC BY 2.0", "everyday", "int8 with a shortlist"))


def test_plot_draws_text_as_text(s2s, tmp_path):
    status, output, _ = s2s("plot", r"Ein Hund $\x$ <b>", "-o", tmp_path / "attention.png")
    assert (status, output[:5]) == (0, "A dog")
    assert (tmp_path / "attention.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("translate -i missing.txt", "cannot read missing.txt"),
        ("translate -m nowhere x", "nowhere is not a bundle"),
        ("translate --beam-size 0 x", "beam_size must be"),
        ("translate --beam-size many x", "--beam-size"),
        ("translate --bean-size 2 x", "No such option"),
        ("translate --device tpu x", "device must be"),
        ("translate -m one.d -m two.d x", "--model is given 2 times"),
        ("translate -i one -i two", "--input is given 2 times"),
        ("translate --glossary one --glossary two x", "--glossary is given 2 times"),
        ("train --pairs one --pairs two --out run", "--pairs is given 2 times"),
        ("export nowhere --out a --out b", "--out is given 2 times"),
        ("info a -m b", "not both"),
        ("translate -i one x", "not both"),
        ("translate x -o one/out", "one"),
        ("translate -i one --encoding klingon", "unknown encoding"),
        ("transmogrify", "No such command"),
        ("evaluate --source one --target two", "one has 1 lines, two has 2"),
        ("evaluate --source one", "--target"),
        ("evaluate --pairs two", "two, line 1: no tab"),
        ("evaluate --pairs empty", "no pairs"),
        ("train --source one --target two --out run", "one has 1 lines, two has 2"),
        ("train --source one --target one --out run", "at least two"),
        ("train --pairs missing --out run", "cannot read missing"),
        ("train --pairs empty --out run", "no pair"),
        ("train --out run", "give one of"),
        ("train --dataset wmt --out run", "unknown data set"),
        ("train --dataset numbers --out .", "working directory"),
        ("train --dataset numbers --out b/run --export b", "would replace"),
        ("train --dataset numbers --out run --set model.size=3", "unknown key model.size"),
        ("export nowhere --out bundle", "nowhere is not a run"),
        ("info .", "has no manifest.json"),
    ],
)
def test_a_mistake_gives_one_clear_line(refused, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    files = {"one": "a\n", "two": "a\nb\n", "empty": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert words in refused(*arguments.split())
    assert {path.name for path in tmp_path.iterdir()} == set(files)


@pytest.mark.skipif(bool(gpu_count()), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_gives_one_line(refused):
    assert "cuda" in refused("translate", "--device", "cuda", "Hund").lower()


def test_a_missing_extra_names_its_install_command():
    program = "import sys; sys.modules['torch'] = None; import s2s_export.__main__"
    command = [sys.executable, "-c", program, "export", "run", "--out", "bundle"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(
        r's2s: torch is not installed: run pip install "\.(/slim)?\[train\]" in .*\n', result.stderr
    )


def test_only_a_bundle_is_overwritten_and_only_when_asked(refused, numbers, tmp_path):
    assert "--overwrite" in refused("export", numbers / "run", "--out", numbers / "bundle")
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    assert "is not a bundle" in refused("export", numbers / "run", "--out", tmp_path, "--overwrite")
    assert "would replace" in refused("export", numbers / "run", "--out", numbers / "run", "--overwrite")
