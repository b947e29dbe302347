import ndonnx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oracle import FakeModel, exhaustive_search, slow_beam_search
from s2s_export import DecodeOptions
from s2s_export.runtime.backends.session import open_session
from s2s_export.runtime.search.beam import HELD, advance
from s2s_export.runtime.search.beam_search import search
from s2s_export.text.tokenizers import END
from samples import SEEDED

LINES = st.lists(
    st.tuples(st.lists(st.integers(4, 9), min_size=1, max_size=5), st.integers(1, 9)), min_size=1, max_size=6
)


def assert_same(found, expected):
    assert [hypothesis.ids for hypothesis in found] == [ids for ids, _ in expected]
    assert [hypothesis.score for hypothesis in found] == pytest.approx(
        [score for _, score in expected], abs=1e-4
    )


@SEEDED
@given(LINES, st.integers(1, 5), st.integers(1, 9), st.sampled_from([0.0, 0.6, 1.0]), st.integers(0, 99))
def test_search_equals_the_slow_oracle(lines, words, beam_size, penalty, seed):
    model = FakeModel(words, seed)
    options = DecodeOptions(beam_size=beam_size, n_best=beam_size, length_penalty=penalty)
    sources, caps = zip(*lines, strict=True)
    for (source, cap), found in zip(lines, search(model, sources, caps, options), strict=True):
        assert_same(found, slow_beam_search(model.log_probs, source, cap, beam_size, penalty))
        assert all(
            h.score * len(h.ids) ** penalty == pytest.approx(sum(h.log_probs), abs=1e-4) for h in found
        )


@SEEDED
@given(LINES, st.integers(1, 5), st.integers(3, 9), st.integers(1, 3), st.integers(0, 99))
def test_stopping_early_equals_the_slow_oracle(lines, words, beam_size, n_best, seed):
    model, options = (
        FakeModel(words, seed),
        DecodeOptions(beam_size=beam_size, n_best=n_best, stop_early=True),
    )
    sources, caps = zip(*lines, strict=True)
    for (source, cap), found in zip(lines, search(model, sources, caps, options), strict=True):
        assert_same(found, slow_beam_search(model.log_probs, source, cap, beam_size, 1, n_best)[:n_best])


@pytest.mark.parametrize("seed", range(5))
def test_a_beam_wider_than_the_vocabulary_is_exhaustive(seed):
    model = FakeModel(words=2, seed=seed)
    [found] = search(model, [[5, 6]], [4], DecodeOptions(beam_size=64, n_best=64))
    assert len(found) == 31
    assert_same(found, exhaustive_search(model, [5, 6], 4, 1.0))


@pytest.mark.parametrize("seed", range(10))
def test_beam_1_is_greedy(seed):
    model, ids = FakeModel(words=6, seed=seed), []
    while len(ids) < 12 and END not in ids:
        log_probs = model.log_probs([7], ids)
        ids.append(max(log_probs, key=log_probs.get))
    [[found]] = search(model, [[7]], [12], DecodeOptions(beam_size=1))
    assert found.ids == ids
    assert found.truncated == (END not in ids)


@pytest.mark.parametrize("seed", range(5))
def test_n_best_does_not_change_the_best(seed):
    one, five = (search(FakeModel(4, seed), [[4]], [9], DecodeOptions(n_best=n))[0] for n in (1, 5))
    assert one == five[:1]


def test_the_beam_update_traces_into_onnx():
    rng = np.random.default_rng(0)
    arrays = {
        "scores": np.array([[HELD, -1, -2], [-1, -3, -HELD]], np.float32),
        "log_probs": -rng.random((2, 3, 3), np.float32),
        "candidates": rng.integers(3, 50, (2, 3, 3)),
        "lines": np.arange(2)[:, None],
        "hold": np.array([HELD, -HELD, -HELD], np.float32),
    }
    inputs = {
        name: ndonnx.argument(shape=a.shape, dtype=ndonnx.from_numpy_dtype(a.dtype))
        for name, a in arrays.items()
    }
    model = ndonnx.build(inputs, dict(zip("abc", advance(ndonnx, *inputs.values()), strict=True)))
    model.ir_version = 10
    traced = open_session(model.SerializeToString()).run(["a", "b", "c"], arrays)
    for found, expected in zip(traced, advance(np, *arrays.values()), strict=True):
        np.testing.assert_array_equal(found, expected)
