"""Decoding controls: against the slow oracle on a made-up model, and as text on real ones."""

import json
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oracle import FakeModel, slow_beam_search
from s2s_export import DecodeOptions, InputError, OptionError, Translator
from s2s_export.cli.translate import command
from s2s_export.runtime.backends.onnx import OnnxDecoding
from s2s_export.runtime.search.beam_search import search
from s2s_export.runtime.search.constraints import Request, constrain
from s2s_export.text.terms import Terms
from s2s_export.text.tokenizers import END, TokenizerConfig, train_tokenizer
from samples import MULTI30K, SEEDED, captions

WORDS = train_tokenizer(TokenizerConfig(kind="whitespace"), ["a a a a b b b c c d"])
MODEL = SimpleNamespace(target=WORDS, spec=SimpleNamespace(banned_ids=[0, 1, 2]))
LINE = "Ein brauner Hund rennt mit einem Ball über die Wiese."


def constrained_search(fake, requests, cap, options):
    return search(
        constrain(fake, MODEL, requests, options),
        [request.source for request in requests],
        [cap] * len(requests),
        options,
    )


@SEEDED
@given(
    st.lists(st.lists(st.integers(4, 7), max_size=2), min_size=1, max_size=3),
    st.integers(1, 4),
    st.integers(0, 4),
    st.integers(0, 3),
    st.lists(st.sampled_from(["A", "b c", "d d"]), max_size=2),
    st.integers(0, 99),
)
def test_controls_equal_the_slow_oracle(prefixes, beam_size, min_length, ngram, banned, seed):
    fake = FakeModel(4, seed)

    def allowed(prefix, ids):
        if len(ids) <= len(prefix):
            return ids == prefix[: len(ids)]
        if ids[-1] == END:
            return len(ids) > min_length
        runs = [ids[start : start + ngram] for start in range(len(ids) - ngram + 1)]
        text = " ".join(WORDS.tokens[id_] for id_ in ids)
        return not (ngram and runs and runs.count(runs[-1]) > 1) and not any(
            word.lower() in text for word in banned
        )

    controls = {"min_length": min_length, "no_repeat_ngram_size": ngram, "banned_words": banned}
    options = DecodeOptions(beam_size=beam_size, n_best=beam_size, **controls)
    requests = [Request([4 + line], prefix) for line, prefix in enumerate(prefixes)]
    for request, found in zip(requests, constrained_search(fake, requests, 7, options), strict=True):
        source, prefix = request.source, request.prefix

        def log_probs(source, ids, prefix=prefix):
            return {t: p for t, p in fake.log_probs(source, ids).items() if allowed(prefix, [*ids, t])}

        expected = slow_beam_search(log_probs, source, 7, beam_size, 1.0)
        assert [hypothesis.ids for hypothesis in found] == [ids for ids, _ in expected]
        assert [hypothesis.score for hypothesis in found] == pytest.approx([s for _, s in expected], abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"sample": True},
        {"temperature": 3.0},
        {"top_k": 2, "temperature": 2.0},
        {"top_p": 0.8, "temperature": 2.0},
    ],
    ids=str,
)
def test_draws_follow_the_oracle_s_distribution(settings):
    fake, options = FakeModel(4, seed=3), DecodeOptions(beam_size=1, seed=1, **settings)
    weights = {token: np.exp(p / options.temperature) for token, p in fake.log_probs([4], []).items()}
    kept = {}
    for token in sorted(weights, key=weights.get, reverse=True)[: options.top_k or None]:
        if sum(kept.values()) < options.top_p * sum(weights.values()):
            kept[token] = weights[token]
    drawn = Counter(
        h.ids[0] for [h] in constrained_search(fake, [Request([4], (), n) for n in range(1500)], 1, options)
    )
    assert drawn.keys() <= kept.keys()
    assert [drawn[t] / 1500 for t in kept] == pytest.approx(
        [w / sum(kept.values()) for w in kept.values()], abs=0.04
    )


def test_a_seed_gives_a_line_the_same_draws_in_any_batch(fast):
    lines, options = captions(12), DecodeOptions(sample=True, seed=7, n_best=2)
    together = fast.translate_batch(lines, options)
    for line, found in zip(lines[::3], together[::3], strict=True):
        alone = fast.translate(line, options)
        assert (alone.text, alone.alternatives[0].text) == (found.text, found.alternatives[0].text)
    assert [t.text for t in fast.translate_batch(lines, options, seed=8)] != [t.text for t in together]
    assert all(t.score >= t.alternatives[0].score for t in together)


def test_without_a_seed_equal_lines_of_a_batch_draw_apart(fast):
    drawn = fast.translate_batch([LINE] * 12, temperature=5, max_length=8, batch_size=12)
    assert len({found.tokens for found in drawn}) == 12


@pytest.mark.parametrize("backend", ["onnx", "torchscript"])
def test_each_backend_takes_the_controls(numbers, backend):
    translator, line = (
        Translator(numbers / "bundle", backend=backend, device="cpu"),
        "seven hundred seventy seven",
    )
    assert translator.translate(line).text == translator.translate(line, top_k=1).text == "777"
    assert translator.translate(line, prefix="12").text.startswith("12")
    assert len(translator.translate(line, min_length=6).text) >= 6
    assert translator.translate(line, no_repeat_ngram_size=1).text.count("7") == 1
    assert translator.translate(line, banned_words=["777"]).text != "777"
    assert [t.text for t in translator.stream_tokens(line)] == ["7", "77", "777", "777"]
    with pytest.raises(InputError, match="no translation that the options allow"):
        translator.translate(line, no_repeat_ngram_size=1, min_length=20)


def test_a_banned_word_never_comes_in_any_spelling(fast):
    best = fast.translate(LINE, banned_words=["dog", "a ball"], n_best=5)
    assert not any(re.search(r"\b(dog|a ball)\b", t.text, re.IGNORECASE) for t in (best, *best.alternatives))
    lines = captions(10)
    assert [t.text for t in fast.translate_batch(lines, banned_words=["zebra"])] == [
        t.text for t in fast.translate_batch(lines)
    ]


def test_a_prefix_outside_the_shortlist_begins_the_first_sentence_and_is_scored(fast):
    found = fast.translate(LINE, prefix="Saxophone lovers say")
    assert found.text.startswith("Saxophone lovers say")
    assert fast.score([LINE], [found.text])[0].score == pytest.approx(found.score, abs=1e-4)
    assert fast.translate(f"{LINE} Eine Frau.", prefix="Look").text.count("Look") == 1
    assert fast.translate("", prefix="Look").text == ""


@pytest.mark.parametrize(
    ("glossary", "expected", "gone"),
    [
        ({"Hund": "hound", "Wiese": "village green"}, ["brown hound", "village green"], "dog"),
        ({"brauner Hund": "Rex™ 🐕", "Hund": "hound"}, ["Rex™ 🐕"], "hound"),
        ({"Hund": "Dog", "Katze": "cat"}, ["brown Dog"], "cat"),
        ({"ball": "sphere", "Wie": "how"}, ["sphere"], "how"),
    ],
)
def test_a_glossary_s_terms_replace_the_model_s_own(fast, glossary, expected, gone):
    best = fast.translate(LINE, glossary=glossary, n_best=3)
    assert all(
        term in found.text and gone not in found.text
        for term in expected
        for found in (best, *best.alternatives)
    )
    assert best.attention is None
    assert best.score == pytest.approx(fast.score([LINE], [best.text])[0].score, abs=1e-4)
    assert fast.translate("Eine Frau.", glossary=glossary).text == "A woman."


def test_a_term_replaces_a_hyphenated_word_and_not_another_word_s_translation(fast):
    assert fast.translate("Ein Mann trägt ein T-Shirt.", glossary={"T-Shirt": "top"}).text.endswith(" a top.")
    swapped = fast.translate("Ein Hund und ein Welpe.", glossary={"Hund": "puppy", "Welpe": "dog"})
    assert re.fullmatch(r"A puppy and (a )?dog\.", swapped.text)


def test_terms_are_whole_words_in_any_script():
    assert [term for term, *_ in Terms(["कम", "狗"]).find("कमी है कम 小狗")] == ["कम", "狗"]


@pytest.mark.parametrize(
    ("term", "rules", "text", "expected"),
    [
        ("Maße", "general", "Masse maße MASSE MAẞE masse", ["maße", "MASSE", "MAẞE"]),
        ("Masse", "general", "Maße masse MASSE", ["masse", "MASSE"]),
        ("οδός", "general", "Οδός οδόσ ΟΔΌΣ", ["Οδός", "ΟΔΌΣ"]),
        ("sır", "turkic", "Sır sir SIR SİR", ["Sır", "SIR"]),
        ("inek", "turkic", "İnek Inek INEK İNEK", ["İnek", "İNEK"]),
    ],
)
def test_terms_match_in_any_case_but_never_another_word(term, rules, text, expected):
    terms = Terms([term], rules)
    assert [text[start:end] for _, start, end in terms.find(text)] == expected
    assert [word for word in text.split() if terms.occur_in(word)] == expected


@SEEDED
@given(st.text("Hund ▁.😀\u0308\u200b\u00a0İ", max_size=12))
def test_any_line_can_be_aligned(fast, line):
    found = fast.translate(line, alignments=True, beam_size=1)
    assert [word for _, word in found.alignments] == list(range(len(found.text.split())))
    assert all(source < len(line.split()) for source, _ in found.alignments)


@SEEDED
@given(st.lists(st.sampled_from(["Hund", "ein", "Ball", ".", "Ein", "🙂", "rennt"]), max_size=7))
def test_each_occurrence_of_a_term_comes_out(fast, words):
    text = fast.translate(
        " ".join(words), glossary={"Hund": "zorp", "Ball": "red ball"}, beam_size=1
    ).text.lower()
    assert text.count("zorp") == words.count("Hund")
    assert text.count("red ball") >= words.count("Ball")


def test_alignments_count_words_as_typed(fast):
    line = "Ein \u200b Mann  spielt im Park Gitarre. Eine Frau liest."
    found = fast.translate(line, alignments=True)
    linked = {found.text.split()[word].strip("."): line.split()[source] for source, word in found.alignments}
    assert (linked["man"], linked["guitar"], linked["woman"]) == ("Mann", "Gitarre.", "Frau")
    assert found.attention is None


def test_tokens_come_as_they_are_produced(fast, s2s, monkeypatch):
    line = f"{LINE} Eine Frau."
    whole = fast.translate(line, beam_size=1)
    assert s2s("translate", "-m", MULTI30K, "--stream-tokens", line, "")[1] == whole.text + "\n\n"
    steps, run_step = [], OnnxDecoding.step
    monkeypatch.setattr(OnnxDecoding, "step", lambda *arguments: steps.append(1) or run_step(*arguments))
    growing = fast.stream_tokens(line)
    assert (next(growing).tokens, len(steps)) == (whole.tokens[:1], 1)
    *_, last = growing
    assert (last.text, last.truncated, last.score) == (
        whole.text,
        False,
        pytest.approx(whole.score, abs=1e-3),
    )


def test_the_command_line_has_each_option_by_its_name(s2s, fast, tmp_path):
    assert vars(DecodeOptions()).keys() <= {option.name for option in command.params}
    (tmp_path / "terms.csv").write_text("Hund,hound\n")
    flags = [
        "--glossary",
        tmp_path / "terms.csv",
        "--banned-words",
        "ball",
        "--banned-words",
        "grass",
        "--prefix",
        "One",
        "--alignments",
    ]
    [found] = json.loads(s2s("translate", "-m", MULTI30K, LINE, *flags, "--format", "jsonl")[1])["hypotheses"]
    expected = fast.translate(
        LINE, glossary={"Hund": "hound"}, banned_words=["ball", "grass"], prefix="One", alignments=True
    )
    assert (found["text"], found["alignments"]) == (
        expected.text,
        [list(pair) for pair in expected.alignments],
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_length": 5, "max_length": 5}, "below max_length"),
        ({"banned_words": "dog"}, "list of strings"),
        ({"banned_words": [" "]}, "1 to 200 characters"),
        ({"glossary": ["ab"]}, "mapping"),
        ({"glossary": [("a", "b"), ("a", "c")]}, "two targets"),
        ({"glossary": {"Hund": "a dog"}, "banned_words": ["Dog"]}, "banned_words"),
        ({"prefix": "A dog runs", "max_length": 2}, "max_length must be above"),
        ({"prefix": "A ∑"}, "cannot write"),
        ({"temperature": 0}, "temperature"),
        ({"top_p": float("nan")}, "top_p"),
        ({"seed": -1}, "seed"),
    ],
)
def test_options_that_cannot_hold_are_refused_before_any_work(fast, options, words):
    with pytest.raises(OptionError, match=words):
        fast.translate_stream(iter(pytest.fail, None), **options)


def test_a_beam_cannot_be_streamed(fast):
    with pytest.raises(OptionError, match="beam_size 1"):
        fast.stream_tokens(LINE, beam_size=2)


@pytest.mark.parametrize("n_best", [1, 2])
def test_stopping_early_is_the_same_alone_and_in_a_batch(fast, n_best):
    lines, options = captions(40), DecodeOptions(n_best=n_best, length_penalty=3, stop_early=True)
    together = [found.text for found in fast.translate_batch(lines, options)]
    assert together == [fast.translate(line, options).text for line in lines]
    assert together != [found.text for found in fast.translate_batch(lines, options, stop_early=False)]


def test_the_command_line_stops_early_only_when_told(s2s):
    flags = [], ["--no-stop-early"], ["--stop-early"]
    usual, late, early = (s2s("translate", "--length-penalty", 3, *it, *captions(20))[1] for it in flags)
    assert usual == late != early
