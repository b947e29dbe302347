import os

import pytest

from s2s_export import Translator
from s2s_export.cli.main import run
from samples import MULTI30K

# The tests run in two processes, and torch's threads would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def s2s(capfd):
    """Runs the command in this process, and returns its status, output and errors."""

    def call(*arguments):
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        return (status, *capfd.readouterr())

    return call


@pytest.fixture
def refused(s2s):
    """Runs a command that must fail with one line, and returns that line."""

    def call(*arguments):
        status, output, errors = s2s(*arguments)
        assert status != 0
        assert output == ""
        assert len(errors.splitlines()) == 1, errors
        return errors

    return call


@pytest.fixture(scope="session")
def numbers(tmp_path_factory):
    """The README's training: a folder with `run` and `bundle`."""
    folder = tmp_path_factory.mktemp("numbers")
    assert (
        run(["train", "--dataset", "numbers", "--out", f"{folder}/run", "--export", f"{folder}/bundle"]) == 0
    )
    return folder


@pytest.fixture(scope="session")
def shipped_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped") / "run"
    assert run(["import", str(MULTI30K), "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def fast():
    return Translator(MULTI30K, device="cpu")


@pytest.fixture(scope="session")
def exact():
    return Translator(MULTI30K, device="cpu", exact=True)
