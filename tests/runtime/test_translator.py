"""The runtime's promises, on the shipped bundle."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import BundleError, DecodeOptions, DeviceError, InputError, OptionError, Translator
from s2s_export.runtime.backends.devices import gpu_count
from s2s_export.runtime.backends.onnx import OnnxDecoding
from s2s_export.runtime.backends.shortlist import Shortlist
from s2s_export.text.tokenizers import PAD
from samples import MULTI30K, SEEDED, captions


def texts(translations):
    return [translation.text for translation in translations]


def test_the_shipped_bundle_translates(fast, exact):
    assert (fast.exact, exact.exact) == (False, True)
    assert fast.bundle.manifest.quality["int8"].shortlist is not None
    for translator in (fast, exact):
        assert translator.translate("Ein Mann spielt Gitarre.").text.startswith("A man")
    assert sum(path.stat().st_size for path in fast.bundle.folder.iterdir()) <= 30e6


@pytest.mark.parametrize("beam_size", [1, 5])
@pytest.mark.parametrize("variant", ["fast", "exact"])
def test_a_line_does_not_depend_on_its_neighbours_batch_size_or_threads(variant, beam_size):
    lines = [*captions(80), "Hund", " ".join(captions(6)), "Zebras!"]
    one, three = (
        Translator(MULTI30K, device="cpu", exact=variant == "exact", threads=threads) for threads in (1, 3)
    )
    alone = [one.translate(line, beam_size=beam_size) for line in lines]
    for translator, batch_size in [(one, 0), (three, 0), (three, 3), (one, 100)]:
        together = translator.translate_batch(lines, beam_size=beam_size, batch_size=batch_size)
        assert texts(together) == texts(alone)
        np.testing.assert_allclose([t.score for t in together], [t.score for t in alone], atol=5e-3)


@pytest.mark.parametrize(
    "options", [{"beam_size": 1}, {"n_best": 5}, {"n_best": 5, "max_length": 9}], ids=str
)
def test_the_search_inside_a_graph_is_the_host_s(fast, monkeypatch, options):
    together = fast.translate_batch(lines := captions(20), **options)
    monkeypatch.setattr(OnnxDecoding, "step", None)
    for line, expected in zip(lines, together, strict=True):
        found = fast.translate(line, **options)
        for ours, theirs in zip(
            (found, *found.alternatives), (expected, *expected.alternatives), strict=True
        ):
            assert (ours.tokens, ours.truncated) == (theirs.tokens, theirs.truncated)
            np.testing.assert_allclose(
                [ours.score, *ours.log_probs], [theirs.score, *theirs.log_probs], atol=0.05
            )


def test_the_default_variant_mostly_writes_what_exact_does(fast, exact):
    lines = captions(100)
    both = zip(fast.translate_batch(lines), exact.translate_batch(lines), strict=True)
    differences = [abs(ours.score - theirs.score) for ours, theirs in both if ours.text == theirs.text]
    assert len(differences) > 80
    assert np.mean(differences) < 0.03


def test_a_blank_line_gives_a_blank_line(fast):
    outputs = texts(fast.translate_batch(["Ein Hund.", "", " \t", "\u200b", "Eine Frau."]))
    assert outputs == ["A dog.", "", "", "", "A woman."]
    assert fast.translate_batch([]) == []


@SEEDED
@given(st.lists(st.text(st.characters(), max_size=20), max_size=5))
def test_any_text_gives_one_line_for_each_line(fast, lines):
    outputs = texts(fast.translate_batch(lines, beam_size=2))
    assert len(outputs) == len(lines)
    assert not any(mark in output for output in outputs for mark in ("\n", "\t", "<unk>", "⁇", "▁", "<pad>"))


def test_text_as_people_type_it_equals_clean_text(fast):
    clean = fast.translate("Ein Mädchen läuft über die Straße.")
    assert fast.translate("\ufeff Ein\u00a0Ma\u0308dchen  läuft\u2028über die Stra\u00adße.\r\n") == clean


def test_a_target_as_people_type_it_scores_as_the_clean_one(fast):
    clean, typed = fast.score(["Ein Hund."] * 2, ["A dog.", "A\u202fdo\u00adg."])
    assert typed.score == pytest.approx(clean.score)


def test_a_stream_is_lazy_and_in_order(fast):
    endless = itertools.cycle(["Ein Hund.", "", "Eine Frau."])
    first = itertools.islice(fast.translate_stream(endless, beam_size=1), 4)
    assert texts(first) == ["A dog.", "", "A woman.", "A dog."]


def test_n_best_is_ranked_and_scored(fast):
    best = fast.translate(captions(1)[0], DecodeOptions(n_best=4), length_penalty=0.5)
    found = [best, *best.alternatives]
    assert len({translation.tokens for translation in found}) == 4
    assert [t.score for t in found] == sorted((t.score for t in found), reverse=True)
    assert best.score == pytest.approx(sum(best.log_probs) / (len(best.tokens) + 1) ** 0.5, abs=1e-4)


def test_an_output_at_its_cap_is_flagged(fast):
    cut = fast.translate(captions(1)[0], max_length=3)
    assert (cut.truncated, len(cut.tokens)) == (True, 3)
    assert not fast.translate(captions(1)[0]).truncated


def test_attention_points_at_the_source_word(fast):
    result = fast.translate("Ein Mann spielt im Park Gitarre.", attention=True)
    assert np.shape(result.attention) == (len(result.tokens), len(result.source_tokens))
    assert result.source_tokens[np.argmax(result.attention[result.tokens.index("▁guitar")])] == "▁Gitarre"


def test_one_translator_serves_many_threads(fast):
    lines = captions(40)
    with ThreadPoolExecutor(4) as pool:
        assert texts(pool.map(fast.translate, lines)) == texts(fast.translate_batch(lines))


@SEEDED
@given(st.integers(0, 999))
def test_a_shortlist_holds_just_its_own_line_s_targets(seed):
    rng = np.random.default_rng(seed)
    likely = rng.choice([PAD, *range(10, 30)], (8, 4))
    source = rng.integers(0, 8, (3, rng.integers(1, 6)))
    for line, targets in zip(source, Shortlist(np.array([3, 4]), likely).for_lines(source), strict=True):
        assert targets[targets != PAD].tolist() == [3, 4, *sorted(set(likely[line].flat) - {PAD})]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: t.translate_batch("Ein Hund."), InputError, "list of strings"),
        (lambda t: t.translate(["Ein Hund."]), InputError, "not a string"),
        (lambda t: t.translate_batch(["a", "Hund " * 2000]), InputError, "line 2 has 2,001 tokens"),
        (lambda t: t.translate("(" * 200_000), InputError, "longer than"),
        (lambda t: t.translate("a", beam_size=0), OptionError, "beam_size"),
        (lambda t: t.translate("a", beam_size=10**6), OptionError, "beam_size"),
        (lambda t: t.translate("a", beam_size=2.5), OptionError, "whole number"),
        (lambda t: t.translate("a", n_best=6), OptionError, "cannot exceed"),
        (lambda t: t.translate_stream(["a"], beam=2), OptionError, "unknown option beam"),
        (lambda t: Translator(device="tpu"), OptionError, "device"),
        (lambda t: Translator(threads=0), OptionError, "threads"),
        (lambda t: Translator(backend="torchscript"), BundleError, "no torchscript graphs"),
    ],
)
def test_bad_calls_raise_named_errors(fast, call, error, words):
    with pytest.raises(error, match=words):
        call(fast)


@pytest.mark.skipif(bool(gpu_count()), reason="needs a machine without a GPU")
def test_cuda_is_never_silently_the_cpu():
    with pytest.raises(DeviceError):
        Translator(device="cuda")
    assert Translator(device="auto").device == "cpu"


def test_the_runtime_imports_no_torch_prints_nothing_and_turns_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    program = (
        "import os, sys, s2s_export; from s2s_export.cli import main, translate;"
        "sys.addaudithook(lambda event, _: event.startswith('socket.') and os._exit(9));"
        "s2s_export.Translator().translate_batch(['Ein Hund.'] * 99);"
        "assert not {'torch', 'onnx', 'sacrebleu', 'spacy'} & set(sys.modules);"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
