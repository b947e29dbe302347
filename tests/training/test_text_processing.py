"""Training takes from its pairs what is copied, and teaches the placeholders."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import Translator, api
from s2s_export.run.folder import Run
from s2s_export.text.spans import PLACEHOLDER, SPAN_KINDS
from s2s_export.text.tokenizers import TokenizerConfig, train_tokenizer
from s2s_training.augmentation import Augmenter
from s2s_training.text_processing import learn_text_processing
from samples import SEEDED, TINY_SIZES, caption_pairs, number_pairs

TINY = {f"model.{key}": value for key, value in TINY_SIZES.items()} | {"training.epochs": 1}
CYRILLIC = str.maketrans("abdeiklmnorstuABDEIKLMNORSTU", "абдеиклмнорстуАБДЕИКЛМНОРСТУ")


def names(count):
    rng = random.Random(0)
    return ["".join(rng.choices("abdeiklmnorstu", k=8)).title() for _ in range(count)]


def learned(pairs):
    tokenizers = (
        train_tokenizer(TokenizerConfig(kind="characters"), side) for side in zip(*pairs, strict=True)
    )
    return learn_text_processing(pairs, *tokenizers, SPAN_KINDS)[0]


@pytest.mark.parametrize(
    ("pairs", "uncopied"),
    [
        (caption_pairs(200), set()),
        ([(f"Ich habe {n} Hunde.", f"I have {n} dogs.") for n in range(50)], set()),
        (
            [
                (f"Room {digits.replace(' ', '')} is free.", f"Room {words} is free.")
                for words, digits in number_pairs(50)
            ],
            {"numbers"},
        ),
        ([(f"Da kommt {it}.", f"Here comes {it}.") for it in names(50)], set()),
        ([(f"Here comes {it}.", f"Вот идёт {it.translate(CYRILLIC)}.") for it in names(50)], {"names"}),
        ([(it, it.translate(CYRILLIC)) for it in names(50)], {"names"}),
        ([(f"See {it}.com now.", f"See {it} dot com now.") for it in names(50)], {"addresses"}),
        ([("-." * n, "n" * n) for n in range(1, 30)], {"letterless", "names"}),
    ],
)
def test_only_what_the_pairs_copy_is_copied(pairs, uncopied):
    assert set(SPAN_KINDS) - set(learned(pairs).copied) == uncopied


def test_a_model_that_spells_out_digits_still_learns_to(tmp_path):
    spelled = dict(
        zip(
            "0123456789",
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"],
            strict=True,
        )
    )
    pairs = [
        (str(n), " ".join(map(spelled.get, str(n)))) for n in random.Random(0).sample(range(10, 1000), 900)
    ]
    small = {f"model.{key}": 32 for key in TINY_SIZES} | {"training.epochs": 8, "model.dropout": 0}
    run = api.train(pairs[50:], out=tmp_path / "run", settings=small, device="cpu")
    assert api.evaluate(run, pairs[:50]).sequence_error < 20


@pytest.mark.parametrize("kind", ["sentencepiece", "characters", "whitespace", "spacy"])
def test_every_tokenizer_carries_spans_even_untrained(tmp_path, kind):
    sides = {
        f"{side}.{key}": it
        for side in ("source", "target")
        for key, it in [("kind", kind), ("language", "de")]
    }
    run = api.train(caption_pairs(150), out=tmp_path / "run", settings=TINY | sides, device="cpu")
    line = "Ein <b>Hund</b> ruft ({name}) und 4711."
    [result] = run.pipeline(run.best_model()).translate([line])
    assert [result.text.count(it) for it in ("<b>", "</b>", "{name}", "4711")] == [1, 1, 1, 1]


def test_a_bundle_keeps_its_text_processing_but_none_of_the_text(tmp_path):
    secret = ("Okonkwo schreibt an geheim@example.org.", "Okonkwo writes to geheim@example.org.")
    run = api.train(
        [*caption_pairs(150), secret],
        valid=caption_pairs(3),
        out=tmp_path / "run",
        settings=TINY,
        device="cpu",
    )
    bundle = api.export(run, out=tmp_path / "bundle", formats=["torchscript"])
    assert "4711" in Translator(bundle, backend="torchscript", device="cpu").translate("Ein Hund 4711.").text
    assert bundle.words.source.has("schreibt")
    assert not any(map(bundle.words.source.has, ["Okonkwo", "^Okonkwo", "geheim"]))
    assert b"schreibt" not in (bundle.folder / "words.npz").read_bytes()


def test_fine_tuning_adds_the_new_words(shipped_run, tmp_path):
    pairs = [(f"{source} Dübel", f"{target} dowel") for source, target in caption_pairs(40)]
    before = Run.open(shipped_run)
    after = api.train(pairs, init=before, out=tmp_path / "run", settings={"training.epochs": 1}, device="cpu")
    assert after.spec.text == before.spec.text
    assert [it.words.source.has("Dübel") for it in (before, after)] == [False, True]
    assert after.words.source.has("Gitarre")


@pytest.fixture(scope="module")
def augmenter(fast):
    return Augmenter(fast.bundle, caption_pairs(500))


@SEEDED
@given(st.sampled_from(caption_pairs(500)), st.integers(0, 10_000))
def test_both_sides_of_a_rewritten_pair_have_the_same_placeholders(augmenter, pair, seed):
    source, target = map(PLACEHOLDER.findall, augmenter.rewritten(pair, random.Random(seed)))
    assert sorted(source) == sorted(target) == sorted(set(source))
