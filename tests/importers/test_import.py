"""Imported models against what their own toolkits wrote. tests/foreign/make.py records that."""

import io
import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from s2s_export import DecodeOptions, Translator, api
from s2s_export.importers.sides import Side, SideOptions
from s2s_export.run.folder import Run
from s2s_export.runtime.processing.postprocessing import settled_start
from s2s_export.text.tokenizers import UNKNOWN
from s2s_export.text.tokenizers.units import Scheme
from samples import FOREIGN, FOREIGN_CAP, SEEDED, caption_pairs, write_pairs
from tutorial import SPECIALS, Tutorial

GREEDY = DecodeOptions(beam_size=1, max_length=FOREIGN_CAP, split_sentences=False)
NAMES = sorted(
    str(path.parent.relative_to(FOREIGN).as_posix()) for path in FOREIGN.glob("*/*/expected.jsonl")
)
LACKS_ONMTTOK = pytest.mark.skipif(not find_spec("pyonmttok"), reason="pyonmttok has no build past 3.12")
MODELS = [pytest.param(name, marks=[LACKS_ONMTTOK] * ("onmttok" in name)) for name in NAMES]

SOURCE_TOKENS = [*SPECIALS, "ein", " ", "hund", "\xa0", "rennt", ".", "\u2028", "120", "cm", "\t"]
TARGET_TOKENS = [*SPECIALS, "a", " ", "dog", "does", "n't", "(", ")", ",", "t", "-", "shirt", "."]


def checkpoint(name):
    return FOREIGN / name / ("model.pt" if name.startswith("opennmt") else "")


def recorded(name):
    return [json.loads(line) for line in (FOREIGN / name / "expected.jsonl").read_text("utf-8").splitlines()]


@pytest.fixture
def imported(s2s, tmp_path):
    def call(path, *arguments):
        status, _, errors = s2s("import", path, "--out", tmp_path / "run", "--overwrite", *arguments)
        assert status == 0, errors
        return Run.open(tmp_path / "run")

    return call


def eager(run):
    return run.pipeline(run.best_model())


def assert_as_recorded(pipeline, name):
    expected = recorded(name)
    lines = [each["line"] for each in expected]
    assert pipeline.encode(lines) == [each["source"] for each in expected]
    decoded, written = pipeline.decode(pipeline.encode(lines), GREEDY), pipeline.translate(lines, GREEDY)
    for [found], translation, each in zip(decoded, written, expected, strict=True):
        assert found.ids == each["ids"]
        np.testing.assert_allclose(found.log_probs, each["log_probs"], rtol=0, atol=1e-4)
        if UNKNOWN in found.ids and pipeline.model.spec.copies_unknown:
            assert "<unk>" not in translation.text
        else:
            assert translation.text == each["text"].strip()


@pytest.mark.parametrize("name", MODELS)
def test_a_run_gives_its_toolkits_results(imported, name):
    assert_as_recorded(eager(imported(checkpoint(name))), name)


def test_without_pyonmttok_its_model_runs_on_text_that_is_already_tokenized(
    refused, imported, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "pyonmttok", None)
    name = "opennmt/shallow-unfed-onmttok"
    message = refused("import", checkpoint(name), "--out", tmp_path / "run")
    assert "no build past Python 3.12" in message
    run = imported(checkpoint(name), *message.split()[-4:])
    expected = [each for each in recorded(name) if UNKNOWN not in each["source"]]
    lines = [" ".join(run.source.tokens[id_] for id_ in each["source"]) for each in expected]
    decoded = eager(run).decode(eager(run).encode(lines), GREEDY)
    assert [found.ids for [found] in decoded] == [each["ids"] for each in expected] != []


@pytest.mark.parametrize("name", MODELS)
def test_streamed_text_is_never_changed_by_a_later_token(imported, name):
    target, rng = imported(checkpoint(name)).target, np.random.default_rng(0)
    for ids in rng.integers(4, len(target), (150, 8)):
        tokens = [target.tokens[id_] for id_ in ids]
        whole = target.join(tokens)
        assert all(whole.startswith(settled_start(target.join(tokens[:end]))) for end in range(8)), tokens


def test_the_command_streams_the_final_text_of_a_model_with_moses_and_bpe(s2s, imported, tmp_path):
    name, bundle = "joeynmt/mixed-zero-moses-merges", tmp_path / "bundle"
    imported(checkpoint(name), "--export", bundle, "--format", "torchscript")
    arguments = [
        "translate",
        "-m",
        bundle,
        "--backend",
        "torchscript",
        "--sample",
        "--temperature",
        3,
        "--seed",
        1,
    ]
    lines = [source for source, _ in caption_pairs(40)]
    assert s2s(*arguments, "--stream-tokens", *lines)[:2] == s2s(*arguments, *lines)[:2]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_both_exports_give_the_toolkits_results(imported, tmp_path, name):
    imported(checkpoint(name), "--export", tmp_path / "bundle")
    for backend in ("onnx", "torchscript"):
        assert_as_recorded(Translator(tmp_path / "bundle", device="cpu", backend=backend).pipeline, name)


def test_with_no_data_it_exports_exact_and_fine_tunes(s2s, imported, tmp_path):
    name, bundle = "joeynmt/mixed-zero-moses-merges", tmp_path / "bundle"
    run = imported(checkpoint(name), "--export", bundle)
    translator = Translator(bundle, device="cpu")
    assert translator.exact
    assert_as_recorded(translator.pipeline, name)
    assert s2s("verify", bundle, run.folder)[0] == 0
    assert "Imported from JoeyNMT" in s2s("info", bundle)[1]

    pairs = write_pairs(tmp_path / "pairs.tsv", [(source, "A dog sits.") for source, _ in caption_pairs(150)])
    faster = ["--set", "training.learning_rate=0.02", "--set", "training.epochs=8"]
    status, _, errors = s2s(
        "train", "--pairs", pairs, "--init", run.folder, *faster, "--out", tmp_path / "tuned"
    )
    assert status == 0, errors
    tuned = Run.open(tmp_path / "tuned")
    assert eager(tuned).translate(["Eine Frau rennt im Schnee!"])[0].text == "A dog sits."
    assert tuned.spec.banned_ids == run.spec.banned_ids


def test_with_data_it_gets_the_default_variant(imported, tmp_path):
    name, pairs = "joeynmt/gru-bahdanau-words", caption_pairs(260)
    train, valid = write_pairs(tmp_path / "t.tsv", pairs[:200]), write_pairs(tmp_path / "v.tsv", pairs[200:])
    run = imported(checkpoint(name), "--pairs", train, "--valid-pairs", valid)
    lenient = api.ExportConfig(max_bleu_cost=100)  # a tiny model on few lines is noisy
    api.export(run, out=tmp_path / "bundle", config=lenient)
    assert run.spec.length_cap.ratio < 5
    assert run.path("lexicon.safetensors")
    fast = Translator(tmp_path / "bundle", device="cpu")
    assert not fast.exact
    assert fast.bundle.manifest.quality["int8"].identical > 0.7
    assert_as_recorded(Translator(tmp_path / "bundle", device="cpu", exact=True).pipeline, name)


def test_a_bundle_of_an_imported_model_imports_again(s2s, imported, tmp_path):
    name = "opennmt/gru-tied-shared"
    run = imported(checkpoint(name))
    assert run.spec.architecture["tie_embedding"]
    assert s2s("export", run.folder, "--format", "torchscript", "--out", tmp_path / "bundle")[0] == 0
    assert_as_recorded(eager(imported(tmp_path / "bundle")), name)


def test_a_model_searches_as_its_toolkit_does_unless_told(imported, tmp_path):
    assert DecodeOptions().for_model(imported(checkpoint("opennmt/gru-tied-shared")).spec).stop_early
    folder = Path(shutil.copytree(checkpoint("joeynmt/gru-bahdanau-words"), tmp_path / "model"))
    assert imported(folder).spec.length_penalty == 0
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("testing:", "testing:\n  beam_alpha: 1.0"))
    pipeline = eager(imported(folder))
    for options, penalty in [(DecodeOptions(), 0.75), (DecodeOptions(length_penalty=1), 1)]:
        for [found] in (
            pipeline.translate(["Ein Hund"], options),
            pipeline.score([("Ein Hund", "A")], options),
        ):
            assert found.score == pytest.approx(sum(found.log_probs) / len(found.log_probs) ** penalty)


def test_joeynmts_checkpoint_is_found_by_link_alone_or_by_name(imported, tmp_path):
    name = "joeynmt/gru-bahdanau-words"
    folder = Path(shutil.copytree(checkpoint(name), tmp_path / "model"))
    (folder / "best.ckpt").rename(folder / "180.ckpt")
    assert_as_recorded(eager(imported(folder)), name)
    (folder / "90.ckpt").write_text("older")
    assert_as_recorded(eager(imported(folder / "180.ckpt")), name)
    (folder / "best.ckpt").symlink_to("180.ckpt")
    assert_as_recorded(eager(imported(folder)), name)


def test_files_may_have_been_through_an_editor(imported, tmp_path):
    name = "joeynmt/mixed-zero-moses-merges"
    folder = Path(shutil.copytree(checkpoint(name), tmp_path / "model"))
    for path in [*folder.glob("*_vocab.txt"), *folder.glob("*.codes"), folder / "config.yaml"]:
        path.write_bytes((path.read_text("utf-8").replace("\n", " \r\n") + "\r\n").encode("utf-16"))
    assert_as_recorded(eager(imported(folder)), name)


def test_a_tokenizer_can_be_named(imported, refused, tmp_path):
    name = "opennmt/brnn-mlp-bridge-pieces"
    alone, german, english = shutil.copy(checkpoint(name), tmp_path), *sorted((FOREIGN / name).glob("*.spm"))
    assert "--source-tokenizer FILE" in refused("import", alone, "--out", tmp_path / "run")
    swapped = ["--source-tokenizer", english, "--target-tokenizer", german]
    assert "is not the source vocabulary's" in refused("import", alone, *swapped, "--out", tmp_path / "run")
    assert_as_recorded(
        eager(imported(alone, "--source-tokenizer", german, "--target-tokenizer", english)), name
    )


def test_a_checkpoint_that_was_converted_from_opennmt_2(imported, tmp_path):
    name = "opennmt/rnn-general-words"
    content = torch.load(checkpoint(name), weights_only=False)
    content["generator"] = {f"0.{key}": weight for key, weight in content["generator"].items()}
    del content["opt"].enc_hid_size, content["opt"].dec_hid_size, content["vocab"]["src"][2:4]
    key = next(key for key in content["model"] if key.startswith("encoder.embeddings"))
    content["model"][key] = torch.cat([content["model"][key][:2], content["model"][key][4:]])
    torch.save(content, tmp_path / "model.pt")
    assert_as_recorded(eager(imported(tmp_path / "model.pt")), name)


@pytest.mark.parametrize(("rule", "same_as"), [("nmt_nfkc", "Ein Hund"), ("identity", "EinHund")])
def test_a_non_joiner_parts_words_where_sentencepiece_has_it_so(rule, same_as):
    sources, model = (source for source, _ in caption_pairs(100)), io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=sources, model_writer=model, vocab_size=60, normalization_rule_name=rule
    )
    tokens = SentencePieceProcessor(model_proto=model.getvalue()).id_to_piece([*range(3, 60)])
    scheme = Scheme("sentencepiece", model.getvalue())
    tokenizer = Side(SideOptions("source"), SPECIALS + tokens, SPECIALS, scheme=scheme).tokenizer()
    assert tokenizer.encode(["Ein\u200cHund"]) == tokenizer.encode([same_as])


def test_special_tokens_may_stand_anywhere(imported, tmp_path):
    name = "opennmt/rnn-general-words"
    content = torch.load(checkpoint(name), weights_only=False)
    for side, module in [("src", "encoder"), ("tgt", "decoder")]:
        order = [*range(4, len(content["vocab"][side])), 3, 0, 2, 1]
        content["vocab"][side] = [content["vocab"][side][row] for row in order]
        key = f"{module}.embeddings.make_embedding.emb_luts.0.weight"
        content["model"][key] = content["model"][key][order]
    content["generator"] = {key: value[order] for key, value in content["generator"].items()}
    torch.save(content, tmp_path / "model.pt")
    assert_as_recorded(eager(imported(tmp_path / "model.pt")), name)


@pytest.mark.parametrize("name", ["opennmt/gru-dot-unfed-merges", "joeynmt/mixed-zero-moses-merges"])
def test_marks_on_tokens_do_not_shift_alignments(imported, name):
    target, text = imported(checkpoint(name)).target, 'Anna says "hello" & laughs.'
    assert "".join(target.spelled(target.typed_tokens(text))) == text.replace(" ", "")


@pytest.mark.parametrize("name", MODELS)
def test_any_text_has_a_token_for_each_id_and_joins_into_one_line(imported, name):
    run = imported(checkpoint(name))

    @SEEDED
    @given(st.text(max_size=30), st.lists(st.sampled_from(run.target.tokens[4:]), max_size=8))
    def check(line, tokens):
        [ids], (positions, _) = run.source.encode([line]), run.source.typed_words(line)
        assert (
            len(positions)
            == len(run.source.typed_tokens(line))
            == max(0, len(ids) - run.spec.source.end_token)
        )
        assert len(run.target.join(tokens).splitlines()) <= 1

    check()


def save_tutorial(folder, newline="\n", **wiring):
    torch.manual_seed(0)
    model = Tutorial(len(SOURCE_TOKENS), len(TARGET_TOKENS), **wiring)
    torch.save(model.state_dict(), folder / "model.pt")
    for side, tokens in [("de", SOURCE_TOKENS), ("en", TARGET_TOKENS)]:
        (folder / side).write_text("\n".join(tokens) + "\n", "utf-8", newline=newline)
    return model, [folder / "model.pt", "--source-vocab", folder / "de", "--target-vocab", folder / "en"]


def assert_as_the_tutorial(pipeline, model):
    sources = pipeline.encode(["Ein Hund rennt.", "120\xa0cm", "Eine Katze"])
    assert sources == [[2, 9, 8, 6, 4, 3], [2, 12, 7, 11, 3], [2, 0, 0, 3]]
    for source, [found] in zip(
        sources, pipeline.decode(sources, GREEDY.changed({"max_length": 12})), strict=True
    ):
        ids, log_probs = model.greedy(source, 12)
        assert found.ids == ids
        np.testing.assert_allclose(found.log_probs, log_probs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("attends", [True, False])
@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_tutorial_keeps_its_wiring(imported, tmp_path, layers, bidirectional, attends):
    model, arguments = save_tutorial(tmp_path, layers=layers, bidirectional=bidirectional, attends=attends)
    assert_as_the_tutorial(eager(imported(*arguments)), model)


def test_the_tutorial_exports(imported, tmp_path):
    model, arguments = save_tutorial(tmp_path, newline="\r\n", layers=2)
    run = imported(*arguments, "--export", tmp_path / "bundle")
    assert_as_the_tutorial(Translator(tmp_path / "bundle", device="cpu").pipeline, model)
    words = ["a", " ", "dog", "does", "n't", ",", "(", "t", "-", "shirt", ")", "."]
    assert run.target.join(words) == "a dog doesn't, (t-shirt)."


def test_the_tutorial_takes_other_tokenizers(imported, tmp_path):
    _, arguments = save_tutorial(tmp_path)
    run = imported(*arguments, "--source-tokenizer", "whitespace", "--target-tokenizer", "spacy:fr")
    assert run.source.encode(["Hund rennt."]) == [[2, UNKNOWN, 6, 3]]
    assert run.spec.target.language == "fr"
