"""Text as people type it, through the shipped models."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import DecodeOptions, OptionError, Translator
from s2s_export.runtime.backends.protocol import Candidates, Decoding
from s2s_export.runtime.processing.protection import Protector
from s2s_export.runtime.processing.segment import Segment
from s2s_export.text.spans import PLACEHOLDER, PLACEHOLDERS
from s2s_export.text.tokenizers import END
from samples import FORMATS, SEEDED, captions

SPANS = [
    "4711",
    "12,50",
    "2027-01-05",
    "B12",
    "https://example.org/a_(b)?c=1&d=2",
    "www.beispiel.de",
    "anna.berg@example.com",
    "{name}",
    "{{n}}",
    "%s",
    "%1$d",
    "$1",
    "`ls -l`",
    "user_id",
    "👨‍👩‍👧",
    "👍🏽",
    "Привет",
    "東京",
    "नमस्ते",
    "Wojciech Okonkwo",
    PLACEHOLDERS[3],
    "\U000f0000",
]
NEW_WORDS = ["Okonkwo", "Gartenhut", "qxzvyt", "Trinkglas", "Mir", "Привет", "HUND", "blau-gelb-rot", "7"]
WORDS = ["Ein", "Hund", "rennt", "über", "die", "Wiese", "und", "schläft.", "MANN,", "Frau?"]


@pytest.fixture(scope="module")
def everyday():
    return Translator(device="cpu")


class Babbler(Decoding):
    """Writes words, placeholders and stops at random, and attends at random."""

    def __init__(self, model):
        self.ids = [END, *model.target.encode([f"a dog runs, {' '.join(PLACEHOLDERS[:6])}."])[0]]

    def encode(self, source, lengths, options):
        batch = Babbler.__new__(Babbler)
        batch.ids, batch.rng = self.ids, np.random.default_rng(source.sum())
        batch.width = source.shape[1] if options.attention else 0
        return batch

    def step(self, tokens, parents, count):
        shape = (*tokens.shape, min(count, 5))
        log_probs = -np.sort(self.rng.random(shape, np.float32))
        attention = self.rng.dirichlet(np.ones(self.width), tokens.shape) if self.width else None
        return Candidates(log_probs, self.rng.choice(self.ids, shape), attention)

    def shrink(self, size, holes, movers):
        pass


@pytest.mark.parametrize("span", SPANS)
def test_a_span_takes_the_place_of_a_word(fast, everyday, span):
    for translator in (fast, everyday):
        assert re.fullmatch(
            rf"A man .* {re.escape(span)} and .*\.",
            translator.translate(f"Ein Mann sieht {span} und lacht.").text,
        )


@SEEDED
@given(st.lists(st.sampled_from(SPANS), unique=True, max_size=14), st.randoms(use_true_random=False))
def test_whatever_the_model_writes_each_span_and_tag_comes_back_once(fast, spans, rng):
    parts = [*spans, *rng.choices(WORDS, k=rng.randint(1, 25))]
    rng.shuffle(parts)
    for name in rng.sample(["b", "i", "em", "p"], rng.randint(0, 4)):
        start = rng.randrange(len(parts))
        end = rng.randint(start + 1, len(parts))
        parts[start:end] = [f"<{name}>{' '.join(parts[start:end])}</{name}>"]
    line = " ".join(parts)
    pipeline = replace(fast.pipeline, backend=Babbler(fast.bundle))
    [best] = pipeline.translate([line], DecodeOptions(n_best=2, beam_size=2, attention=True, alignments=True))
    for it in (best, *best.alternatives):
        assert [it.text.count(span) for span in spans] == [1] * len(spans)
        assert not re.search(r"[a-z]4711|4711[a-z\d]", it.text)
        assert PLACEHOLDER.findall(it.text) == PLACEHOLDER.findall(line)
        tags = [it.tag for it in ElementTree.fromstring(f"<x>{it.text.replace('&', '')}</x>").iter()][1:]
        assert sorted(tags) == sorted(re.findall(r"<(\w+)>", line))
        assert len(it.log_probs) == len(it.tokens) + (not it.truncated)
        assert np.shape(it.attention) == (len(it.tokens), len(it.source_tokens))
        assert [word for _, word in it.alignments] == list(range(len(it.text.split())))


@SEEDED
@given(st.text(max_size=40), st.text("ab <>/{}%$&;.,:-1😀", max_size=30))
def test_any_text_gives_one_line_by_every_method(fast, one, other):
    line = f"{one} Hund {other}"
    best = fast.translate(line, beam_size=1, alignments=True)
    assert len(best.text.splitlines()) <= 1 and "\t" not in best.text
    assert [*fast.stream_tokens(line, alignments=True)][-1].text == best.text
    assert fast.score([line], [best.text], alignments=True)[0].text == best.text


@pytest.mark.parametrize(
    "line", ["---", "42", ":-)", "1 + 1 = 2", "😀", "https://example.org/", "<br/>", "…"]
)
def test_a_line_with_nothing_to_translate_stays(everyday, line):
    assert everyday.translate(line).text == line
    assert [it.score for it in everyday.score([line, line], [line, "Yes."])] == [0, -np.inf]


@pytest.mark.parametrize("style", [str.upper, str.lower, str.title])
def test_letter_case_does_not_change_the_words(fast, style):
    line = "Ein großer Hund läuft mit einer Frau über die Straße."
    assert fast.translate(style(line)).text.lower() == fast.translate(line).text.lower()
    assert fast.translate(style(line)).text.isupper() == (style is str.upper)


def test_a_missing_stop_stays_missing(everyday):
    for line in ("Ich habe einen Hund.", "Wo ist der Bahnhof?"):
        assert everyday.translate(line[:-1]).text == everyday.translate(line).text[:-1]


def test_tags_move_with_their_words(everyday):
    text = everyday.translate('<p>Ich habe <b>den Hund</b> <a href="x. Y">gesehen</a>.</p><p>Danke!</p>').text
    assert re.fullmatch(r'<p>I.* <a href="x. Y">(saw|seen)</a> <b>the dog</b>\.</p><p>Thank.*</p>', text)


def test_a_long_sentence_keeps_every_clause(fast):
    clauses = [it[:-1] for it in captions(40) if "," not in it][:8]
    line = ", und ".join([clauses[0], *(it[0].lower() + it[1:] for it in clauses[1:])]) + "."
    whole, parts = fast.translate(line), fast.translate_batch(clauses)
    assert len(whole.text.split()) >= sum(len(it.text.split()) for it in parts)
    assert whole.text.count(".") == 1 and not whole.incomplete
    assert fast.translate(line, split_sentences=False).incomplete


@pytest.mark.parametrize("line", ["sehr sehr gut", "Hund", "und", "ein ein Hund", "Mann Mann"])
def test_a_short_line_does_not_loop(fast, everyday, line):
    for translator in (fast, everyday):
        best = translator.translate(line)
        assert not best.truncated and len(best.text.split()) <= len(line.split()) + 2


def test_a_model_that_loops_is_searched_again(fast):
    class Stutterer(Babbler):
        def encode(self, source, lengths, options):
            self.width = source.shape[1]
            return self

        def step(self, tokens, parents, count):
            ids, log_probs = np.array([self.ids[2], END]), np.array([-0.1, -9], np.float32)
            attention = np.full((*tokens.shape, self.width), 1 / self.width)
            return Candidates(
                *(np.tile(it[:count], (*tokens.shape, 1)) for it in (log_probs, ids)), attention
            )

    pipeline, greedy = replace(fast.pipeline, backend=Stutterer(fast.bundle)), DecodeOptions(beam_size=1)
    assert pipeline.translate(["Ein Hund."], greedy)[0].text == "Dog dog"
    assert [it.text for it in pipeline.stream_tokens("Ein Hund.", greedy)][-1] == "Dog dog"
    assert pipeline.translate(["Ein Hund."], replace(greedy, process_text=False))[0].truncated


def test_the_controls_work_with_spans(exact, s2s):
    line = "Ein <b>Hund</b> bringt {name} 12 Bälle 😀"
    best = exact.translate(line, n_best=3, alignments=True)
    assert all("{name}" in it.text and it.text.endswith(" 😀") for it in best.alternatives)
    assert (3, best.text.split().index("{name}")) in best.alignments
    assert exact.score([line], [best.text])[0].score == pytest.approx(best.score, abs=1e-4)
    assert exact.score([line], [best.text.replace("12", "13")])[0].score < best.score - 0.5
    assert exact.translate(line, prefix="For {name},").text.count("{name}") == 1
    with pytest.raises(OptionError, match="cannot write"):
        exact.translate(line, prefix="東")
    growing = [it.text for it in exact.stream_tokens(line)]
    assert len(growing) > 5 and all(growing[-1].startswith(it) for it in growing)
    assert s2s("translate", "--stream-tokens", line)[1] == s2s("translate", "--beam-size", "1", line)[1]


def test_a_glossary_reaches_spans_and_new_words_but_not_their_insides(fast):
    glossary = {"{name}": "{user}", "Hund": "hound", "Dübel": "dowel", "Zimmer 7": "room seven"}
    text = fast.translate(
        "Ein Hund bringt {name} einen Dübel von www.hund.de in Zimmer 7.", glossary=glossary
    ).text
    assert [text.count(it) for it in [*glossary.values(), "www.hund.de"]] == [1] * 5


def test_a_result_does_not_depend_on_its_neighbours(fast):
    lines = [f"{line[:-1]} mit {span}" for line, span in zip(captions(40), SPANS * 2, strict=False)]
    lines += ["<b>Hund</b>", "", "---", *captions(5)]
    assert [it.text for it in fast.translate_batch(lines)] == [fast.translate(it).text for it in lines]


def test_what_the_model_could_not_read_is_reported(fast, s2s):
    assert fast.translate("Ein Mann qxzvyt mit 東京.").unknown == ("qxzvyt",)
    assert fast.translate("Ein Mann mit 東京.", process_text=False).unknown == ("東京",)
    assert not any(it.unknown or it.incomplete for it in fast.translate_batch(captions(100)))
    old = ["translate", "-m", FORMATS / "1" / "bundle", "--format", "jsonl", "five", "five ✓"]
    _, output, errors = s2s(*old)
    assert [json.loads(it)["hypotheses"][0]["unknown"] for it in output.splitlines()] == [[], ["✓"]]
    assert "1 of 2 lines have characters or words that the model never saw, such as '✓' in line 2" in errors


@SEEDED
@given(
    st.sampled_from(captions(200)),
    st.lists(st.sampled_from(NEW_WORDS), max_size=3),
    st.randoms(use_true_random=False),
)
def test_the_shortcut_for_simple_lines_changes_no_result(fast, line, new_words, rng):
    protector, words = Protector.of(fast.bundle), line.removesuffix(rng.choice(".!")).split()
    for word in new_words:
        words.insert(rng.randrange(len(words)), word)
    if simple := protector.read_simply(line := " ".join(words)):
        simple, [full] = Segment(simple) if simple is line else simple, protector.segments(line, "de")
        assert (simple.text, simple.spans, simple.unknown) == (full.text, full.spans, full.unknown)


@pytest.mark.parametrize(
    "span",
    [
        "10<sup>3</sup>",
        "12<span>99</span>",
        "<b>12</b>,50",
        "https://xn--mnchen-3ya.de",
        "bob@xn--mnchen-3ya.de",
        "http://[::1]:8080/a",
        "bit.ly/abc",
        "https://a.org/x&auml;y",
        "<code>&auml;  x</code>",
        '<img title="M&uuml;ller">',
        f'<img src="data:{"A" * 3000}">',
        "ラーメン",
        "人々",
        "می\u200cخواهم",
        ".5",
        "10⁶",
        "m²",
        "%zu",
        "\x1b[32m",
        "J. K. Rowling",
    ],
    ids=lambda span: ascii(span[:30]),
)
def test_an_unusual_span_stays_whole(fast, span):
    assert fast.translate(f"Ein Mann sieht {span} im Park.").text.count(span) == 1


def test_a_span_with_the_checksum_of_a_known_word_is_still_copied(everyday):
    url = "https://jxe.org/vrogchd?id=376&x=fwubmg"
    assert everyday.bundle.words.source.has(url)
    assert url in everyday.translate(f"Ich habe {url} gelesen.").text


def test_a_rare_word_after_a_name_is_its_surname(everyday):
    assert "Thandiwe Steinmetz" in everyday.translate("Ich kenne Thandiwe Steinmetz nicht.").text


def test_markup_between_words_does_not_join_them(fast):
    text = fast.translate("<!DOCTYPE html><span>Hund</span><span>Katze</span>").text
    assert re.fullmatch(r"<!DOCTYPE html><span>Dog</span> ?<span>cat</span>", text)


@pytest.mark.parametrize(
    ("line", "term", "target", "count"),
    [
        ("Ein Mann auf der Strasse.", "Strasse", "avenue", 1),
        ("Ein Mann hat 7,5 Bälle.", "7", "seven", 0),
        ("Ein Hund", "Hund", "Yahoo!", 1),
        ("Ein paar Bier-Zapfhähne in einer Bar.", "Bier", "beer", 1),
    ],
)
def test_a_glossary_goes_by_the_line_as_typed(fast, line, term, target, count):
    assert fast.translate(line, glossary={term: target}).text.count(target) == count


def test_each_word_of_a_span_aligns_to_itself(fast):
    found = fast.translate("Ein Mann sieht Wojciech Okonkwo im Park.", alignments=True)
    at = found.text.split().index("Wojciech")
    assert {(3, at), (4, at + 1)} <= set(found.alignments)
