"""Each choice of the family trains, exports to both formats and passes parity."""

import numpy as np
import pytest

from cuda_kernels import assert_fit_for_cuda
from family import name, pairwise_models
from s2s_export import DecodeOptions, Translator
from s2s_export.bundle.manifest import ALLOWED_COST, CPU_GRAPHS, GREEDY_STEP, INT8_GREEDY_STEP
from s2s_export.export import cpu_form, low_rank
from s2s_export.export.passes import fused_lstm, scan, top_k, values
from s2s_export.export.passes.factors import Spectrum
from s2s_export.model.run import Run
from s2s_export.runtime import onnx_backend, onnx_sessions
from s2s_export.runtime.cuda import provider
from s2s_export.runtime.search import search
from s2s_export.text.tokenizers import START
from samples import number_pairs, set_options, write_pairs
from strict_device import StrictGpu

TOKENS = [
    {"kind": "sentencepiece"},
    {"kind": "characters", "reverse": True},
    {"kind": "whitespace", "min_count": 2},
    {"kind": "spacy", "language": "en", "lowercase": True},
]
CASES = [
    pytest.param(
        keys, TOKENS[i % 4], TOKENS[(i + i // 4) % 4], id=name(keys), marks=[pytest.mark.slow] * (i != 1)
    )
    for i, keys in enumerate(pairwise_models())
]


@pytest.mark.parametrize(("keys", "source", "target"), CASES)
def test_trains_exports_and_verifies(s2s, tmp_path, monkeypatch, keys, source, target):
    monkeypatch.setitem(
        ALLOWED_COST, "sequence_error", 100
    )  # keeps the int8 graphs of a barely trained model
    monkeypatch.setitem(ALLOWED_COST, "bleu", 100)
    monkeypatch.setattr(fused_lstm, "SMALLEST_SIZE", 1)
    monkeypatch.setattr(cpu_form, "SMALLEST_SAVING", 1)
    monkeypatch.setattr(cpu_form, "JOINED_SIZES", range(99))
    if keys["decoder_layers"] > 1:
        for limit in ("SMALLEST_PRODUCT", "FEWEST_LINES", "RANK_STEP"):
            monkeypatch.setattr(low_rank, limit, 2)
        monkeypatch.setattr(low_rank, "LEAST_SAVING", 0.01)
        factors = Spectrum.factors  # at full rank, so that only a fault in their wiring can show
        monkeypatch.setattr(Spectrum, "factors", lambda self, _: factors(self, len(self.errors)))
    monkeypatch.setattr(top_k, "SMALLEST_VOCABULARY", 1)
    monkeypatch.setattr(onnx_sessions, "FEWEST_LINES_FOR_A_BATCH", 2)
    if keys["attention"] in ("none", "additive") or keys["cell"] == "gru":
        monkeypatch.setattr(scan, "SMALLEST_SIZE", 1)
    if keys["encoder_layers"] < 3:
        monkeypatch.setattr(onnx_backend, "WIDE_STATE", 1)
    monkeypatch.setattr(
        values, "NARROWEST_CONTEXT", 1 if keys["cell"] == "lstm" or keys["head"] == "linear" else 99
    )
    pairs = write_pairs(tmp_path / "pairs.tsv", number_pairs(100))
    settings = set_options(model=keys, source=source, target=target, training={"epochs": 8, "batch_size": 16})
    run, bundle = tmp_path / "run", tmp_path / "bundle"
    status, _, errors = s2s(
        "train", "--pairs", pairs, "--recipe", "none", *settings, "--out", run, "--export", bundle
    )
    assert status == 0, errors
    assert all((bundle / name).exists() for name in (*CPU_GRAPHS, INT8_GREEDY_STEP))
    assert (bundle / GREEDY_STEP).exists() == (keys["cell"] == "lstm")

    opened, sources = Run.open(run), [[4, 5], [6, 7, 8, 9, 10, 11, 4], [5]]
    eager, options = opened.pipeline(opened.best_model()).backend, DecodeOptions(beam_size=3)
    expected = search(eager, sources, [5, 5, 5], options)
    for backend in ("onnx", "torchscript"):
        graphs = Translator(bundle, device="cpu", exact=True, backend=backend).pipeline.backend
        for line, [wanted] in zip(sources, expected, strict=True):
            [[found]] = search(graphs, [line], [5], options)
            assert found.ids == wanted.ids
            np.testing.assert_allclose(found.log_probs, wanted.log_probs, atol=1e-4)

    int8 = (fast := Translator(bundle, device="cpu")).pipeline.backend
    assert fast.bundle.manifest.int8.low_rank == (keys["decoder_layers"] > 1)
    padded = np.array([[4, 5, 1], [6, 7, 8]]), np.array([2, 3])
    first_step = np.full((2, 1), START), np.arange(2)[:, None], 4
    found, wanted = (backend.encode(*padded, options).step(*first_step) for backend in (int8, eager))
    np.testing.assert_allclose(found.log_probs, wanted.log_probs, atol=0.1)
    for beam_size in (1, 3, 5):  # alone, 1 and 5 run inside a graph
        options = DecodeOptions(beam_size=beam_size, n_best=beam_size)
        for line, together in zip(sources, search(int8, sources, [5, 5, 5], options), strict=True):
            [alone] = search(int8, [line], [5], options)
            assert [h.ids for h in alone] == [h.ids for h in together]

    assert_fit_for_cuda(bundle)
    monkeypatch.setattr(provider, "Gpu", StrictGpu)
    exact, fp16 = (Translator(bundle, device="cuda", exact=exact).pipeline.backend for exact in (True, False))
    options = DecodeOptions(beam_size=3)
    assert [h.ids for [h] in search(exact, sources, [5, 5, 5], options)] == [h.ids for [h] in expected]
    np.testing.assert_allclose(
        fp16.encode(*padded, options).step(*first_step).log_probs, wanted.log_probs, atol=0.02
    )
