"""Each choice of the family trains, exports to both formats and passes parity."""

import numpy as np
import pytest

from cuda_kernels import assert_fit_for_cuda
from family import name, pairwise_models
from s2s_export import DecodeOptions, Translator, api
from s2s_export.export.quantization.factors import Spectrum
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.cuda import provider
from s2s_export.runtime.search.beam_search import search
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
    low_rank = keys["decoder_layers"] > 1
    if low_rank:  # at full rank, so that only a fault in the wiring of the factors can show
        factors = Spectrum.factors
        monkeypatch.setattr(Spectrum, "factors", lambda self, _: factors(self, len(self.errors)))
    config = (
        api.ExportConfig(  # applies every pass to a tiny model, and keeps its variants however poor it is
            **dict.fromkeys(["max_bleu_cost", "max_sequence_error_cost"], 100),
            **dict.fromkeys(
                ["min_int8_lstm_size", "min_table_saving", "min_vocabulary", "min_int8_table"], 1
            ),
            **dict.fromkeys(["min_factorized_weight", "min_rank_lines", "rank_step", "min_batch_lines"], 2),
            low_rank=low_rank,
            min_rank_saving=0.01,
            min_scan_size=1 if keys["attention"] in ("none", "additive") or keys["cell"] == "gru" else 999,
            min_state_width=1 if keys["encoder_layers"] < 3 else 999,
            min_context_width=1 if keys["cell"] == "lstm" or keys["head"] == "linear" else 99,
        )
    )
    pairs = write_pairs(tmp_path / "pairs.tsv", number_pairs(100))
    settings = set_options(model=keys, source=source, target=target, training={"epochs": 8, "batch_size": 16})
    run, bundle = tmp_path / "run", tmp_path / "bundle"
    status, _, errors = s2s("train", "--pairs", pairs, "--recipe", "none", *settings, "--out", run)
    assert status == 0, errors
    files = api.export(run, out=bundle, config=config).manifest.files
    assert files.keys() >= {"encoder.cpu.onnx", "decoder.cpu.onnx"}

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
    assert fast.bundle.manifest.quality["int8"].low_rank == (keys["decoder_layers"] > 1)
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
