"""A checkpoint that cannot be run exactly is refused, with every reason, and leaves nothing behind."""

import shutil
from pathlib import Path

import pytest
import torch

from samples import FOREIGN
from tutorial import SPECIALS, Tutorial

JOEYNMT = FOREIGN / "joeynmt" / "gru-bahdanau-words"


@pytest.fixture
def refusal(refused, tmp_path):
    def call(*arguments):
        message = refused("import", *arguments, "--out", tmp_path / "runs" / "run")
        assert not [*tmp_path.glob("runs/*")]
        return message

    return call


def edited(tmp_path, name, **options):
    content = torch.load(FOREIGN / "opennmt" / name / "model.pt", weights_only=False)
    vars(content["opt"]).update(options)
    torch.save(content, tmp_path / "model.pt")
    return tmp_path / "model.pt"


def test_a_transformer(refusal):
    message = refusal(FOREIGN / "refused" / "transformer" / "model.pt")
    assert "encoder is of type transformer; its decoder is of type transformer" in message
    assert "weights" not in message


def test_every_option_outside_the_family_is_named(refusal):
    message = refusal(FOREIGN / "refused" / "copying" / "model.pt")
    assert all(words in message for words in ["copy attention", "coverage attention", "context gate"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"generator_function": "sparsemax"}, "sparsemax"),
        ({"global_attention_function": "sparsemax"}, "sparsemax"),
        ({"position_encoding": True}, "position encoding"),
        ({"n_src_feats": 1}, "source features"),
        ({"rnn_type": "SRU"}, "SRU"),
        ({"transforms": ["normalize"]}, "has the transform normalize"),
        ({"hidden_size": -1, "dec_hid_size": 20, "global_attention": "dot"}, "differ in size"),
        ({"dec_layers": 3}, "more layers"),
        ({"enc_layers": 10**9}, "enc_layers"),
    ],
)
def test_an_option_that_the_weights_do_not_show(refusal, tmp_path, options, words):
    assert words in refusal(edited(tmp_path, "rnn-general-words", **options))


def test_subwords_need_their_model_or_a_word_from_the_user(s2s, refusal, tmp_path):
    path = edited(tmp_path, "gru-dot-unfed-merges", transforms=[], _all_transform=set())
    assert "the source tokens are subwords" in refusal(path)
    split = ["--source-tokenizer", "whitespace", "--target-tokenizer", "whitespace"]
    assert s2s("import", path, *split, "--out", tmp_path / "run")[0] == 0


def test_an_updated_vocabulary_needs_its_subword_model_named(s2s, refusal, tmp_path):
    path = edited(tmp_path, "gru-dot-unfed-merges", update_vocab=True)
    german, english = (shutil.copy(it, tmp_path) for it in sorted(FOREIGN.glob("opennmt/gru-dot*/*.codes")))
    assert "update_vocab it may still name its earlier source" in refusal(path)
    assert "whitespce is not a file, spacy:LANGUAGE" in refusal(path, "--source-tokenizer", "whitespce")
    named = ["--source-tokenizer", german, "--target-tokenizer", english]
    assert s2s("import", path, *named, "--out", tmp_path / "run")[0] == 0


def test_all_faults_of_weights_and_vocabularies_come_in_one_error(refusal, tmp_path):
    folder = Path(shutil.copytree(JOEYNMT, tmp_path / "model"))
    content = torch.load(folder / "best.ckpt")
    weights = content["model_state"]
    weights["decoder.extra.weight"] = weights.pop("decoder.bridge_layer.bias")
    weights["decoder.rnn.bias_hh_l0"][0] = torch.nan
    weights["encoder.rnn.weight_hh_l0"] = torch.zeros(3, 3)
    torch.save(content, folder / "best.ckpt")
    with (folder / "trg_vocab.txt").open("a") as vocabulary:
        vocabulary.write("more\n")
    (folder / "src_vocab.txt").unlink()
    message = refusal(folder)
    for words in [
        "left over (decoder.extra.weight)",
        "missing (decoder.bridge_layer.bias)",
        "NaN or infinity (decoder.rnn.bias_hh_l0)",
        "encoder.rnn.weight_hh_l0 is [3, 3] and not [24, 8]",
        "target vocabulary has 45 tokens, and its embedding 44",
        "src_vocab.txt",
    ]:
        assert words in message


def test_a_faulty_text_file_is_told_by_its_cause(refusal, tmp_path):
    folder = Path(shutil.copytree(FOREIGN / "joeynmt" / "mixed-zero-moses-merges", tmp_path / "model"))
    for name, old, new in [("de.codes", b"\n", b"\r"), ("trg_vocab.txt", b"</s>\n", b"</s>\n \n")]:
        (folder / name).write_bytes((folder / name).read_bytes().replace(old, new))
    message = refusal(folder)
    assert "de.codes: its lines end with CR alone" in message
    assert "(blank line 5 counts as one)" in message


def test_a_joeynmt_transformer(refusal, tmp_path):
    config = Path(shutil.copytree(JOEYNMT, tmp_path / "model"), "config.yaml")
    config.write_text(config.read_text().replace("recurrent", "transformer"))
    assert "its encoder is a Transformer; its decoder is a Transformer" in refusal(config.parent)


def test_a_state_dict_needs_both_vocabularies_in_their_places(refusal, tmp_path):
    torch.save(Tutorial(5, 6).state_dict(), path := tmp_path / "model.pt")
    assert all(f"--{side}-vocab FILE" in refusal(path) for side in ("source", "target"))
    (tmp_path / "five").write_text("\n".join([*SPECIALS, "a"]))
    (tmp_path / "six").write_text("\n".join("abcdef"))
    message = refusal(path, "--source-vocab", tmp_path / "six", "--target-vocab", tmp_path / "five")
    assert "source vocabulary lacks <unk> <pad> <sos> <eos>; the source vocabulary has 6 tokens" in message


class _Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_runs_no_code(refusal, tmp_path):
    torch.save({"model_state": _Planted(tmp_path / "ran")}, tmp_path / "model.pt")
    assert "would run code" in refusal(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"text\n", (JOEYNMT / "best.ckpt").read_bytes()[:5000]], ids=len)
def test_a_file_that_is_no_checkpoint(refusal, tmp_path, content):
    (tmp_path / "model.pt").write_bytes(content)
    assert "is cut short, or is not" in refusal(tmp_path / "model.pt")


def test_other_things_are_told_for_what_they_are(refusal, tmp_path):
    torch.save({"epoch": 3, "state": {}}, tmp_path / "model.pt")
    assert "it holds epoch, state" in refusal(tmp_path / "model.pt")
    assert "neither a bundle nor a JoeyNMT folder" in refusal(tmp_path)


def test_the_model_itself_is_never_replaced(refused, tmp_path):
    folder = shutil.copytree(JOEYNMT, tmp_path / "model")
    assert "would replace" in refused("import", folder, "--out", folder, "--overwrite")
    assert "is not a bundle" in refused(
        "import", folder, "--out", tmp_path / "run", "--export", folder, "--overwrite"
    )
