import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export.evaluation.metrics import Scorer
from s2s_export.text.tokenizers import END, PAD, START, UNKNOWN, TokenizerConfig, train_tokenizer
from samples import SEEDED

KINDS = ["sentencepiece", "spacy", "whitespace", "characters"]
ENGLISH = [
    "A dog's ball.",
    "The man (in a red t-shirt) doesn't run, he walks!",
    'She holds a "free hugs" sign, and a blue shirt costs $5.',
]


def tokenizer(lines, kind="sentencepiece", **keys):
    return train_tokenizer(TokenizerConfig(kind, language="en", **keys), lines)


def round_trip(trained, line):
    return trained.join(trained.in_reading_order([trained.tokens[id_] for id_ in trained.encode([line])[0]]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("reverse", [False, True])
def test_ordinary_text_comes_back_as_written(kind, reverse):
    trained = tokenizer(ENGLISH, kind, reverse=reverse)
    assert [round_trip(trained, line) for line in ENGLISH] == ENGLISH


@SEEDED
@given(
    st.lists(st.text("aäß，。！１ﬁ你好\u3000\u00a0\u0308 ", min_size=1).map(lambda s: f"x{s}x"), min_size=1)
)
def test_sentencepiece_does_not_rewrite_targets(lines):
    trained = tokenizer(lines)
    assert [round_trip(trained, line) for line in lines] == [trained.config.clean(line) for line in lines]


@pytest.mark.parametrize("kind", KINDS)
def test_special_tokens_in_a_line_are_ordinary_text(kind):
    line = "a <pad> b </s> c <s>"
    for trained in (tokenizer(ENGLISH, kind), tokenizer([line], kind)):
        assert not {PAD, START, END} & set(trained.encode([line])[0])


@pytest.mark.parametrize("kind", KINDS)
def test_typed_words_line_up_with_ids(kind):
    trained = tokenizer(ENGLISH, kind, lowercase=True, reverse=True, start_token=True, end_token=True)
    line = "A Zebra walks"
    ids, (positions, words) = trained.encode([line])[0], trained.typed_words(line)
    assert (ids[0], ids[-1]) == (START, END)
    assert positions == list(range(len(ids) - 2, 0, -1))
    assert len(trained.typed_tokens(line)) == len(words)
    assert words[next(i for i, place in enumerate(positions) if ids[place] == UNKNOWN)] in ("Zebra", "Z")


def test_an_invisible_character_counts_only_if_training_saw_it():
    trained = tokenizer(["می\u200cروم"], "characters")
    assert round_trip(trained, "می\u200c\u200eروم") == "می\u200cروم"


def test_vocabulary_size_follows_the_data():
    lines = [f"word{number} and word{number * 7}x{chr(97 + number % 26) * 3}" for number in range(400)]
    assert len(tokenizer(lines[:5])) < len(tokenizer(lines)) < 1000
    assert len(tokenizer(["你好世界"], size=5)) == 9  # never fewer than its characters
    assert tokenizer(["a a b", "c c c"], "whitespace", min_count=2).tokens[4:] == ["c", "a"]


@pytest.mark.parametrize("kind", ["sentencepiece", "whitespace", "characters"])
@pytest.mark.parametrize("language", ["tr", "TR", ""])
@pytest.mark.parametrize("form", ["none", "NFC", "NFD"])
def test_turkish_is_lowercased_by_its_own_rules(kind, language, form):
    lines = ["Irmak İstanbul'da ılık.", "KIRMIZI İNCİR"]
    trained = train_tokenizer(TokenizerConfig(kind, language, lowercase=True, unicode_form=form), lines)
    assert [round_trip(trained, line) for line in lines] == ["ırmak istanbul'da ılık.", "kırmızı incir"]
    assert Scorer(["kırmızı incir"], [lines[1:]], trained.config).figure("sequence_error") == 0


def test_elsewhere_both_capitals_of_i_become_i():
    line = "Ich bin in İzmir, Iris ist in Aydın, Tim ist nicht hier."
    trained = train_tokenizer(TokenizerConfig(lowercase=True), [line])
    assert round_trip(trained, line) == "ich bin in izmir, iris ist in aydın, tim ist nicht hier."
    assert (
        TokenizerConfig(lowercase=True).fold_case("İ") == "İ".lower()
    )  # as an older or imported model has it


@pytest.mark.parametrize("kind", ["sentencepiece", "whitespace", "characters"])
def test_sentencepiece_s_own_mark_in_a_line_is_ordinary_text(kind):
    line = "a▁b ▁ c▁"
    assert round_trip(tokenizer([line], kind), line) == line
    unseen = tokenizer(["a b c"], kind)
    assert unseen.encode(["a▁b"]) != unseen.encode(["a b"])
