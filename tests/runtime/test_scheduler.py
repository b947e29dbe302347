import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import DecodeOptions
from s2s_export.runtime.scheduler import Scheduler, cpu_limits, plan_batches
from samples import SEEDED


@SEEDED
@given(st.lists(st.integers(0, 1024), max_size=200), st.integers(1, 256), st.integers(1, 8))
def test_batches_hold_each_line_with_tokens_once(lengths, beam_size, threads):
    order = [
        line for batch in plan_batches(lengths, DecodeOptions(beam_size=beam_size), threads) for line in batch
    ]
    assert sorted(order) == [line for line, length in enumerate(lengths) if length]
    assert [lengths[line] for line in order] == sorted(filter(None, lengths), reverse=True)


@SEEDED
@given(st.lists(st.integers(1, 99), max_size=600), st.integers(1, 9), st.sampled_from([0, 50, 4000, 50_000]))
def test_a_batch_keeps_to_its_limits(lengths, beam_size, logits):
    limits = cpu_limits(2, logits)
    assert limits.rows == {0: 160, 50: 480, 4000: 480, 50_000: 160}[logits]
    for batch in plan_batches(lengths, DecodeOptions(beam_size=beam_size), 2, limits):
        real, longest = sum(lengths[line] for line in batch), lengths[batch[0]]
        assert 1 <= len(batch) <= min(limits.lines, limits.rows // beam_size)
        assert len(batch) * longest <= min(limits.tokens, real + limits.padding * longest)


def run(scheduler, work, lines=64):
    return scheduler.run(work, [5] * lines, DecodeOptions(batch_size=4), lambda _: 1)


def test_all_calls_share_one_pool_of_threads():
    scheduler, meeting, seen = Scheduler(2), threading.Barrier(2, timeout=30), set()

    def work(batch):
        meeting.wait()  # so both threads take part
        seen.add(threading.current_thread())
        return batch

    for _ in range(3):
        assert run(scheduler, work) == {line: line for line in range(64)}
    assert len(seen) == 2


def test_a_call_does_not_wait_for_another_that_fills_the_pool():
    scheduler, started, release = Scheduler(2), threading.Barrier(3, timeout=30), threading.Event()

    def blocked(batch):
        started.wait()
        assert release.wait(30)
        return batch

    with ThreadPoolExecutor(1) as other:
        long = other.submit(run, scheduler, blocked, 8)
        started.wait()
        assert len(run(scheduler, list)) == 64
        release.set()
        assert len(long.result()) == 8


@pytest.mark.parametrize("in_the_caller", [True, False])
def test_an_error_in_any_thread_reaches_the_caller(in_the_caller):
    caller, meeting = threading.current_thread(), threading.Barrier(2, timeout=30)

    def work(batch):
        meeting.wait()
        if (threading.current_thread() is caller) == in_the_caller:
            raise ValueError("broken")
        return batch

    with pytest.raises(ValueError, match="broken"):
        run(Scheduler(2), work, 8)
