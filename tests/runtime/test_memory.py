"""Any request that is allowed stays under 1 GB on the shipped model. The others are refused at once."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import DecodeOptions, InputError
from s2s_export.runtime.backends.onnx import OnnxBackend
from s2s_export.runtime.memory import SEARCH_BUDGET
from s2s_export.runtime.scheduler import Scheduler
from samples import SEEDED, captions

LONGEST = "ein Hund und " * 340 + "ein Hund."


@pytest.mark.parametrize("options", [{}, {"n_best": 256, "attention": True}], ids=str)
def test_the_widest_beam_on_the_longest_line_is_refused_before_any_work(fast, monkeypatch, options):
    monkeypatch.setattr(OnnxBackend, "encode", None)
    with pytest.raises(InputError, match=r"line 2 could take .* MB, and the limit is 300 MB"):
        fast.translate_batch(["Hund", LONGEST], beam_size=256, split_sentences=False, **options)


def test_only_the_line_that_is_too_large_is_marked(fast):
    short, long = fast.translate_batch(
        ["Ein Hund.", LONGEST], beam_size=256, split_sentences=False, keep_going=True
    )
    assert (short.text, "could take" in long.error) == ("A dog.", True)
    assert fast.translate(LONGEST, attention=True).text


@SEEDED
@given(st.lists(st.integers(1, 100), min_size=1, max_size=300), st.integers(1, 16), st.integers(1, 256))
def test_batches_that_run_at_once_fit_the_budget_whatever_batch_size_says(fast, lengths, threads, beam_size):
    options = DecodeOptions(beam_size=beam_size, batch_size=4096)
    footprint, sizes = fast.pipeline.footprint(options).of_search, []

    def work(batch):
        sizes.append(len(batch) * footprint(lengths[batch[0]]))
        return batch

    assert Scheduler(threads).run(work, lengths, options, footprint) == {it: it for it in range(len(lengths))}
    at_once = min(threads, max(1, SEARCH_BUDGET // footprint(max(lengths))))
    assert sum(sorted(sizes)[-at_once:]) <= max(SEARCH_BUDGET, footprint(max(lengths)))


@SEEDED
@given(st.lists(st.integers(1, 200), min_size=1, max_size=5), st.booleans(), st.integers(1, 5))
def test_the_quick_bound_is_never_below_a_line_s_own(fast, sentences, attention, n_best):
    footprint = fast.pipeline.footprint(DecodeOptions(attention=attention, n_best=n_best))
    assert footprint.of_any_line(max(sentences), len(sentences)) >= footprint.of_line(sentences)


def test_fewer_lines_are_read_ahead_when_their_results_are_large(fast):
    def first_window(**options):
        return len(next(fast._windows(iter(captions(2100)), DecodeOptions(**options), len, 1))[1])

    assert first_window() >= 2048
    assert first_window(beam_size=256, n_best=256, attention=True) < 20


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak in Linux's units")
@pytest.mark.parametrize(
    ("lines", "flags"),
    [
        ([LONGEST] * 2, "--beam-size 256 --max-length 160"),
        ([LONGEST] * 2, "--beam-size 48 --max-length 500 --attention"),
        ([LONGEST[-400:]], "--beam-size 64 --n-best 64 --max-length 15 --glossary terms.tsv"),
        (
            [f"<b>12</b> {LONGEST[26:]}"],
            "--beam-size 64 --n-best 64 --max-length 15 --glossary terms.tsv --keep-going",
        ),
        (captions(40), "--beam-size 256 --n-best 256 --attention --batch-size 4096 --threads 16"),
    ],
    ids=["beam", "attention", "glossary", "glossary and spans", "batch"],
)
def test_requests_at_the_limits_stay_under_a_gigabyte(lines, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "terms.tsv").write_text("Hund\thound\n")
    # A small parent starts it, as a child inherits its parent's peak.
    parent = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-m", "s2s_export", "translate", "--device", "cpu", "--format", "jsonl"]
    # Each clause of a cut sentence may reach max_length, so then the line may be refused.
    for cutting in ("--keep-going", "--no-split-sentences"):
        arguments = [*command, cutting, *flags.split(), *lines]
        assert int(subprocess.check_output([sys.executable, "-c", parent, *arguments])) * 1024 < 1e9
