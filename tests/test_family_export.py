"""Each choice of the family trains, exports to both formats and passes parity."""

import numpy as np
import pytest

from family import name, pairwise_models
from s2s_export import DecodeOptions, Translator
from s2s_export.bundle.manifest import ALLOWED_COST
from s2s_export.export.passes import scan
from s2s_export.model.run import Run
from s2s_export.runtime.search import search
from s2s_export.text.tokenizers import START
from samples import number_pairs, set_options, write_pairs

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
    monkeypatch.setattr(scan, "SMALLEST_SIZE", 1)
    pairs = write_pairs(tmp_path / "pairs.tsv", number_pairs(100))
    settings = set_options(model=keys, source=source, target=target, training={"epochs": 8, "batch_size": 16})
    run, bundle = tmp_path / "run", tmp_path / "bundle"
    status, _, errors = s2s(
        "train", "--pairs", pairs, "--recipe", "none", *settings, "--out", run, "--export", bundle
    )
    assert status == 0, errors

    opened, sources = Run.open(run), [[4, 5], [6, 7, 8, 9, 10, 11, 4], [5]]
    eager, options = opened.pipeline(opened.best_model()).backend, DecodeOptions(beam_size=3)
    expected = search(eager, sources, [5, 5, 5], options)
    for backend in ("onnx", "torchscript"):
        graphs = Translator(bundle, device="cpu", exact=True, backend=backend).pipeline.backend
        for line, [wanted] in zip(sources, expected, strict=True):
            [[found]] = search(graphs, [line], [5], options)
            assert found.ids == wanted.ids
            np.testing.assert_allclose(found.log_probs, wanted.log_probs, atol=1e-4)

    int8 = Translator(bundle, device="cpu").pipeline.backend
    padded = np.array([[4, 5, 1], [6, 7, 8]]), np.array([2, 3])
    first_step = np.full((2, 1), START), np.arange(2)[:, None], 4
    found, wanted = (backend.encode(*padded, False).step(*first_step) for backend in (int8, eager))
    np.testing.assert_allclose(found.log_probs, wanted.log_probs, atol=0.1)
    together = search(int8, sources, [5, 5, 5], options)
    assert [h.ids for [h] in together] == [search(int8, [line], [5], options)[0][0].ids for line in sources]
