"""Paragraphs, and input past the limits."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import InputError, OptionError, Translator
from s2s_export.text.sentences import split_sentences
from s2s_export.text.tokenizers import TokenizerConfig, spacy_words, train_tokenizer
from samples import SEEDED, captions

SENTENCES = captions(3)


def test_a_paragraph_is_translated_sentence_by_sentence(fast):
    whole = fast.translate(" ".join(SENTENCES), n_best=3, attention=True)
    parts = fast.translate_batch(SENTENCES, n_best=3, attention=True)
    assert whole.text == " ".join(part.text for part in parts)
    assert whole.alternatives[1].text == " ".join(part.alternatives[1].text for part in parts)
    assert whole.score == pytest.approx(np.mean([part.score for part in parts]))
    assert len(whole.log_probs) == len(whole.tokens) + 1
    assert sum(whole.log_probs) == pytest.approx(sum(sum(part.log_probs) for part in parts))
    assert np.shape(whole.attention) == (len(whole.tokens), len(whole.source_tokens))
    assert whole.attention[-1][-len(parts[-1].source_tokens) :] == parts[-1].attention[-1]
    assert fast.translate(" ".join(SENTENCES), split_sentences=False).text != whole.text


def test_a_paragraph_may_have_more_tokens_than_a_sentence(fast):
    assert fast.translate("Ein Hund. " * 400, beam_size=1).text == " ".join(["A dog."] * 400)


@pytest.mark.parametrize(
    "line",
    [
        "Dr. Müller isst z. B. Äpfel am 3. Mai in St. Louis.",
        "Dr.\u00a0Müller isst z.\u202fB. A\u0308pfel.",
        "Ein Hund rennt. 🙂",
        "Der 2. Mann im 1. Stock feiert seinen 50. Geburtstag.",
        "Ein Mann kauft Äpfel bzw. eine Melone für ca. 5 Euro und evtl. auch eine Birne.",
        'Auf dem Schild steht "Halt. Stopp." in roter Schrift.',
        "... Ein Hund rennt!?",
    ],
)
def test_one_sentence_stays_whole(fast, line):
    assert fast.translate(line) == fast.translate(line, split_sentences=False)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Ein Hund rennt. ", "zwei Kinder spielen. ", "2 Männer lesen."],
        ["„Ein Hund rennt. ", "Zwei Kinder spielen. ", "Ein Mann liest.“"],
        ['Ein 5" Bildschirm steht da. ', "Ein Hund rennt. ", 'Ein 7" Tablet liegt da.'],
        ["Er trägt die Nummer 5. ", "Ein Hund rennt."],
    ],
)
def test_careless_or_quoted_sentences_are_split_too(sentences):
    assert split_sentences("".join(sentences), "de", str) == sentences


@pytest.mark.parametrize("language", ["de", "DE", "de-DE", "de_AT", "deu", ""])
@pytest.mark.parametrize(
    "sentences",
    [
        ["Heute ist der 5. ", "Eine Frau liest."],
        ["Heute ist der 5. Mai."],
        ["Bitte lesen Sie Art. IV des Vertrags."],
        ["Inkl. Frühstück kostet es viel."],
        ["Ein Zimmer inkl. Frühstück und zzgl. Steuern kostet max. 50 Euro."],
        ["Ein Zimmer inkl. einem Bett kostet viel."],
        ["Ein Mann kauft Äpfel bzw. Birnen und evtl. auch eine Melone."],
        ["Es gibt Äpfel, Birnen usw. ", "Eine Frau liest."],
        ["Wartet hier auf mich. ", "Tom läuft 5 km. ", "Maria liest."],
        ["„Bist du müde? ", "Danke sehr! ", "Geh!“ ", "Tom liest."],
        ["'Ein Hund rennt. ", "Eine Frau liest.' ", "Zwei Kinder spielen."],
        ["‚Ein Hund rennt. ", "Eine Frau liest.‘ ", "Zwei Kinder spielen."],
        ["(Ein Hund rennt.) ", "Eine Frau liest."],
        ['Er sagt: "Halt. ', 'Geh weg." ', "Sie geht."],
        ["„Kommst du mit mir?“ fragte er ganz leise."],
    ],
    ids=lambda sentences: sentences[0][:24],
)
def test_sentences_end_where_a_reader_would_say(sentences, language):
    assert split_sentences("".join(sentences), language, str) == sentences


@pytest.mark.parametrize(
    ("language", "first", "second"),
    [
        ("de", "Ein Mann fährt einen Lkw. ", "Kinder spielen im Park."),
        ("de", "Das ist Franz. ", "Peter ist sein Bruder."),
        ("de", "Das ist Max. ", "Peter ist sein Bruder."),
        ("en", "Never mind. ", "Let us go home."),
        ("en", "Turn it up to the max. ", "Now we go home."),
        ("en", "Hmm. ", "Let me think about it."),
        ("fr", "Il est tel. ", "Elle le sait."),
        ("nl", "Ik tel. ", "Jij slaapt."),
    ],
)
def test_a_word_that_looks_like_an_abbreviation_ends_its_sentence(language, first, second):
    for code in (language, ""):
        assert split_sentences(first + second, code, str) == [first, second]


def test_a_language_s_own_rules_hold_under_any_of_its_codes():
    line = "Il y a env. Trois chiens."
    assert {len(split_sentences(line, code, str)) for code in ("fr", "FR", "fr-CA", "fra", "fre")} == {1}
    assert len(split_sentences(line, "en", str)) == 2
    assert train_tokenizer(TokenizerConfig("spacy", language="deu"), ["Ein Hund."]).config.language == "de"
    with pytest.raises(OptionError, match="'german' is not a language code"):
        train_tokenizer(TokenizerConfig(language="german"), ["Ein Hund."])


def test_a_bundle_for_words_never_splits(numbers):
    translator, line = Translator(numbers / "bundle"), "Twelve. Nine hundred."
    assert translator.translate(line) == translator.translate(line, split_sentences=False)


@SEEDED
@given(
    st.lists(
        st.sampled_from(["Ein", "hund", " ", ". ", "!", '"', "(", ")", "。", "z. B.", "3", "🙂"]), max_size=25
    )
)
def test_splitting_loses_nothing(parts):
    assert "".join(split_sentences("".join(parts), "de", str)) == "".join(parts)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("x" * 1_000_000, "100,000 characters"),
        ("(" * 100_000, "20,000 characters"),
        ("Hund " * 2000, "2,001 tokens"),
    ],
    ids=["line", "sentence", "tokens"],
)
def test_a_line_past_a_limit_is_named_or_marked(s2s, refused, fast, tmp_path, bad, cause):
    lines = ["Ein Hund.", bad, "Eine Frau."]
    (path := tmp_path / "lines").write_text("\n".join(lines))
    assert all(words in refused("translate", "-i", path) for words in ("line 2", cause))
    with pytest.raises(InputError, match=f"line 2 .*{cause}"):
        fast.translate_batch(lines)

    status, output, errors = s2s("translate", "-i", path, "--keep-going")
    assert (status, output) == (0, "A dog.\n\nA woman.\n")
    assert "line 2" in errors
    records = map(
        json.loads, s2s("translate", "-i", path, "--keep-going", "--format", "jsonl")[1].splitlines()
    )
    assert [cause in record["hypotheses"][0].get("error", "") for record in records] == [False, True, False]
    scores = s2s("score", "--source", path, "--target", path, "--keep-going")[1].split("\n")
    assert list(map(bool, scores)) == [True, False, True, False]


def test_spacy_does_not_keep_every_word_that_it_meets(monkeypatch):
    tokenizer = train_tokenizer(TokenizerConfig(kind="spacy", language="en"), ["a dog"])
    monkeypatch.setattr(spacy_words, "_MAX_REMEMBERED_WORDS", limit := len(tokenizer._splitter.vocab) + 500)
    encoded = tokenizer.encode([f"a w{number}" for number in range(900)])
    assert encoded == [encoded[0]] * 900
    assert len(tokenizer._splitter.vocab) <= limit
