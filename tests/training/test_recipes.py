import msgspec
import pytest

from s2s_export import OptionError
from s2s_training.recipe import Recipe, built_in_recipes, load_recipe
from s2s_training.schedule import Schedule, fitting_batch_size
from samples import ROOT


@pytest.mark.parametrize("name", built_in_recipes())
def test_each_recipe_loads_and_takes_settings(name):
    recipe = load_recipe(name, {"training.epochs": 3, "model.cell": "gru", "training.betas": [0.8, 0.9]})
    assert (recipe.training.epochs, recipe.model.cell, recipe.training.betas) == (3, "gru", (0.8, 0.9))


def test_a_recipe_file_changes_the_default_even_as_windows_saves_it(tmp_path):
    (tmp_path / "mine.toml").write_bytes("[training]\r\nepochs = 2\r\n".encode("utf-8-sig"))
    assert load_recipe(str(tmp_path / "mine.toml")) == load_recipe("default", {"training.epochs": 2})


@pytest.mark.parametrize(
    ("recipe", "setting", "words"),
    [
        ("default", "model.dropuot=0.1", "did you mean model.dropout?"),
        ("default", "epochs=3", "did you mean training.epochs?"),
        ("default", "training.epochs", "KEY=VALUE"),
        ("default", "training.epochs=many", "training.epochs"),
        ("default", "model.dropout=1.5", "model.dropout"),
        ("default", "model.cell=rnn", "choose from lstm, gru"),
        ("default", "model.head=linear", "turn tie_embedding off"),
        ("default", "model.head_size=7", "tie_embedding needs equal sizes"),
        ("default", "source.kind=spacy", "needs a language"),
        ("default", "source.min_count=2", "min_count does not apply"),
        ("default", "target.end_token=true", "always has its start and end"),
        ("classic-lstm", "model.attention=dot", "set decoder_size = 1024"),
        ("classic-lstm", "model.bridge=copy", "set decoder_size = 1024"),
        ("classic-lstm", "model.encoder_layers=2", "set decoder_layers = 2"),
        ("classic-lstm", "model.input_feeding=true", 'needs order = "cell_first"'),
        ("clasic", "training.epochs=1", "choose from classic-gru"),
    ],
)
def test_what_cannot_work_is_refused_with_its_fix(refused, tmp_path, recipe, setting, words):
    assert words in refused(
        "train", "--dataset", "numbers", "--recipe", recipe, "--set", setting, "--out", tmp_path
    )


@pytest.mark.parametrize("text", ["[modle]\ncell = 'gru'", "[model]\ncel = 'gru'", "epochs = 3"])
def test_a_misspelt_key_in_a_file_is_refused(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(OptionError, match=r"unknown key .*did you mean"):
        load_recipe(str(tmp_path / "mine.toml"))


def test_the_docs_explain_every_key():
    page = (ROOT / "docs" / "recipes.md").read_text("utf-8")
    keys = {key for table in msgspec.to_builtins(Recipe()).values() for key in table}
    assert {key for key in keys if f"`{key}`" not in page} == set()


def test_the_schedule_follows_the_data():
    config, sizes = load_recipe("default").training, (200, 3000, 29_000)
    assert [fitting_batch_size(config, pairs) for pairs in sizes] == [16, 50, config.batch_size]
    small, medium, large = (Schedule(config, pairs, epoch_steps=1).steps for pairs in sizes)
    assert small > medium > large


def test_a_time_budget_hurries_the_decay():
    schedule = Schedule(load_recipe("default", {"training.minutes": 1}).training, 29_000, 300)
    assert schedule.rate_factor(400, seconds=6) == 1
    assert 0 < schedule.rate_factor(400, seconds=59) < 0.05
    assert schedule.share_done(400, seconds=60) == 1


def test_teacher_forcing_decays_by_epoch():
    schedule = Schedule(
        load_recipe("classic-gru", {"training.teacher_forcing_decay": 0.5}).training, 1280, 10
    )
    assert [schedule.teacher_forcing(step) for step in (0, 9, 10, 25)] == [1, 1, 0.5, 0.25]
