"""No validation or test line is trained on, by this training or by the one that it starts from."""

import pytest

from s2s_export.run.folder import Run
from s2s_export.text.tokenizers import TokenizerConfig
from s2s_training.corpus import Corpus
from samples import FORMATS, number_pairs, tiny_training, write_pairs

STORED = FORMATS / "1"
PAIRS = number_pairs(120)


def test_validation_and_test_lines_are_kept_out_of_training_however_they_are_typed(caplog):
    valid = [(f" {source.upper()}", "another target") for source, _ in PAIRS[:10]] + [("new", "1")]
    ready = Corpus(PAIRS + PAIRS[:2], valid, PAIRS[10:15]).ready(TokenizerConfig(lowercase=True))
    assert (ready.train, ready.valid, ready.test) == (PAIRS[15:], valid, PAIRS[10:15])
    assert "10 of 11 validation lines are also training lines: kept 12 pairs out" in caplog.text
    assert "5 of 5 test lines" in caplog.text


def test_lines_are_compared_as_a_turkish_model_reads_them(s2s, tmp_path, caplog):
    command = [*tiny_training(tmp_path), "--set", "source.lowercase=true", "--set", "source.language=tr"]
    write_pairs(tmp_path / "pairs.tsv", [*PAIRS, ("Irmak", "1")])
    valid = write_pairs(tmp_path / "valid.tsv", [("ırmak", "1")])
    assert s2s(*command, "--valid-pairs", valid, "--out", tmp_path / "run")[0] == 0
    assert "1 of 1 validation lines are also training lines" in caplog.text


def test_the_training_file_cannot_be_the_validation_file(refused, tmp_path):
    command = [*tiny_training(tmp_path), "--out", tmp_path / "run", "--valid-pairs", tmp_path / "pairs.tsv"]
    assert "every training source is also a validation source" in refused(*command)


@pytest.fixture
def fine_tune(s2s, tmp_path):
    def call(parent, pairs, *arguments, name="tuned"):
        command = ["train", "--pairs", pairs, "--init", parent, "--set", "training.epochs=1", *arguments]
        status, _, errors = s2s(*command, "--out", tmp_path / name)
        assert status == 0, errors
        return Run.open(tmp_path / name)

    return call


def test_fine_tuning_validates_on_lines_that_no_earlier_run_has_seen(s2s, fine_tune, tmp_path, caplog):
    assert s2s(*tiny_training(tmp_path), "--out", tmp_path / "first")[0] == 0
    trained = dict(PAIRS).keys() - Run.open(tmp_path / "first").validation().keys()
    new = [(f"{source} more", target) for source, target in PAIRS[:60]]
    second = fine_tune(tmp_path / "first", write_pairs(tmp_path / "new.tsv", new), name="second")
    trained |= dict(new).keys() - second.validation().keys()

    third = fine_tune(second.folder, write_pairs(tmp_path / "all.tsv", new + PAIRS[::-1]), name="third")
    assert second.validation().keys() < third.validation().keys()
    assert not trained & third.validation().keys()

    given = fine_tune(tmp_path / "first", tmp_path / "new.tsv", "--valid-pairs", tmp_path / "pairs.tsv")
    assert given.validation().keys() == Run.open(tmp_path / "first").validation().keys()
    assert "Left out 100 of 120 validation lines" in caplog.text


def test_a_few_new_lines_among_the_old_ones_are_mostly_trained_on(s2s, fine_tune, tmp_path):
    assert s2s(*tiny_training(tmp_path), "--out", tmp_path / "first")[0] == 0
    new = [(f"{source} more", target) for source, target in PAIRS[:10]]
    tuned = fine_tune(tmp_path / "first", write_pairs(tmp_path / "all.tsv", PAIRS + new))
    assert len(tuned.validation().keys() & dict(new).keys()) == 2


def test_a_stored_run_without_that_record_is_fine_tuned_on_its_own_held_out_lines(fine_tune, tmp_path):
    lines = (STORED / "pairs.tsv").read_text().splitlines(keepends=True)
    (tmp_path / "reversed.tsv").write_text("".join(lines[::-1]))
    tuned = fine_tune(STORED / "run", tmp_path / "reversed.tsv")
    assert tuned.validation().keys() == Run.open(STORED / "run").validation().keys()
