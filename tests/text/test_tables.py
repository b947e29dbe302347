"""Files of pairs, as people really have them."""

import csv
import gzip
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import InputError, OptionError
from s2s_export.text.pairs import PairFiles, read_glossary, usable_pairs
from samples import SEEDED

PAIRS = [
    ("Ein Hund rennt.", "A dog runs."),
    ('"Hallo", sagt er.', '"Hello," he says.'),
    ("Äpfel; Birnen, Nüsse.", "Apples; pears, nuts."),
    ("Sie liest.", "She reads."),
]


def sheet(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def tabbed(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(folder, name, content, **settings):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return usable_pairs(PairFiles(folder / name, **settings).read(), "test")


TITLED = [["My corpus, May", ""], ["", ""], ["German", "English"], *PAIRS[:2], ["", ""], *PAIRS[2:]]
NUMBERED = [[str(number), *pair[::-1]] for number, pair in enumerate(PAIRS)]
FORMS = {
    "extra.txt": tabbed([*pair, "CC BY"] for pair in PAIRS),
    "header.tsv": tabbed([["source", "target"], *PAIRS]),
    "excel.txt": sheet(PAIRS, delimiter="\t").encode("utf-16"),
    "indented.csv": sheet(["", *pair, ""] for pair in PAIRS),
    "comma.csv": sheet(PAIRS),
    "semicolon.CSV": sheet(PAIRS, delimiter=";").encode("utf-8-sig"),
    "declared.csv": "sep=|\n" + sheet(PAIRS, delimiter="|"),
    "quoted.csv.gz": gzip.compress(sheet([["de", "en"], *PAIRS], quoting=csv.QUOTE_ALL).encode()),
    "title.csv": sheet(TITLED, delimiter=";"),
    "bare-title.csv": "My corpus\n\n" + sheet(TITLED[2:]),
    "swapped.csv": sheet([["id", "Target", "Source"], *NUMBERED]),
    "objects.jsonl": json_lines({"target": target, "source": source} for source, target in PAIRS),
    "arrays.jsonl": json_lines(PAIRS) + "\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_pairs(tmp_path, name):
    assert read(tmp_path, name, FORMS[name]) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "cause", "settings"),
    [
        (
            "a.csv",
            sheet([["Satz", "Übersetzung"], *PAIRS]),
            "may be a header",
            {"columns": ("satz", "Übersetzung")},
        ),
        ("a.tsv", tabbed([["Satz", "Übersetzung"], *PAIRS]), "may be a header", {"columns": ("Satz", "2")}),
        ("a.tsv", tabbed(NUMBERED), "has 3 columns.*--columns", {"columns": ("3", "2")}),
        (
            "a.csv",
            sheet([["id", "en", "de"], *NUMBERED]),
            "which of 'id', 'en', 'de'",
            {"columns": ("de", "en")},
        ),
        (
            "a.tsv",
            tabbed([f"s-00{number}", *pair] for number, pair in enumerate(PAIRS)),
            "line 1: has 3 columns.*--columns .*2,3",
            {"columns": ("2", "3")},
        ),
        ("a.txt", sheet(PAIRS), "line 1: no tab.*--delimiter", {"delimiter": ","}),
        (
            "a.jsonl",
            json_lines({"translation": {"en": b, "de": a}} for a, b in PAIRS),
            "which of",
            {"columns": ("de", "en")},
        ),
    ],
)
def test_what_is_ambiguous_is_named_and_an_option_settles_it(tmp_path, name, content, cause, settings):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, content)
    assert read(tmp_path, name, content, **settings) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "Ja, gut.;Yes.\nNein.;No, no.\n", "both commas and semicolons"),
        ("a.csv", "Ja.,Yes.\nNein.,No.\nJa, gut.,Fine.\n", "line 3: 3 fields"),
        ("a.csv", 'Ja.,Yes.\n"Nein.,No.\nGut.,Fine.\n', "line 2: not valid CSV"),
        ("a.tsv", "Wort\tLautschrift\nab\ta p\nan\ta n\nam\ta m\n", "may be a header"),
        ("a.jsonl", '["a", "b"]\n["a", \n', "line 2: not one JSON"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source": "a"}\n', "line 2: has no 'target'"),
        ("a.jsonl", '["a", ["b"]]\n', "is list, not text"),
        ("a.tsv", 'Ja.\tYes.\n"Na\tgut."\tFine.\nNein.\tNo.\n', "line 2: a quoted text holds a tab"),
        ("a.jsonl", '{"text": "a", "translation": "b", "source": "web"}\n', "which of"),
        ("a.tsv", "0.93\tJa.\tYes.\n0.5\tNein.\tNo.\n", "has 3 columns"),
        ("a.csv", "Korpus,Stand 2024\ntarget,source\nYes.,Ja.\n", "line 2: this looks like a header"),
        ("a.tsv", "Ja.\tYes.\rNein.\tNo.\n", "CR alone"),
        ("a.tsv", "Haus\tHäuser\tN;NOM;PL\nHaus\tHauses\tN;GEN;SG\n", "line 1: has 3 columns.*--columns"),
        ("a.tsv", "Ja.\tYes.\nNein.\tNo.\nNa\tgut.\tFine.\n", "line 3: has more columns than most"),
        (
            "a.csv",
            'source,target,note\nJa.,"Yes.\nNa.,So.\nZoll.,5"\na.,b.,c\nd.,e.,f\n',
            "line 2: a quotation mark",
        ),
        ("a.jsonl", '["Haus", "Häuser", "N;NOM;PL"]\n', "line 1: has 3 columns.*--columns"),
        ("a.csv", 'Ja.,Yes.\n"Nein.,No.\nGut.,Fine.\nZoll",Inch.\nNie.,Never.\n', "line 2: .* up to 4"),
        ("a.csv", 'Ja.,Yes.\nNein.,"No.\n\nEr misst 5 Zoll.,It is 5"\n', "line 2: a quotation mark joins"),
        ("a.csv", 'Ja., Yes.\nNein., "No.\nZoll., It is 5"\n', "line 2: a quotation mark joins"),
        ("a.csv", 'Ja.,Yes.\n"Na, gut.","Fine.\nZoll.,It is 5"\n', "line 2: a quotation mark joins"),
    ],
)
def test_a_broken_table_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, content)


def test_a_word_list_has_no_header(tmp_path):
    words = [("a", "a"), ("de", "d ə"), ("en", "ɑ̃"), ("source", "s u ʁ s"), ("mot", "m o")]
    assert read(tmp_path, "words.tsv", tabbed(words)) == words
    terms = [("es", "it"), ("Hund", "dog"), ("Deutsch", "German")]
    assert read(tmp_path, "terms.tsv", tabbed(terms), columns=("1", "2")) == terms
    assert read(tmp_path, "terms.tsv", "Hund\tdog\n\nDeutsch\tGerman\n") == terms[1:]


@pytest.mark.parametrize("columns", [("1",), ("0", "1"), ("de", "de"), ("de", "")])
def test_columns_are_two(columns):
    with pytest.raises(OptionError, match="--columns"):
        PairFiles("pairs.tsv", columns=columns).read()


def test_empty_and_overlong_pairs_are_skipped_as_pairs_and_counted(tmp_path, caplog):
    (tmp_path / "de").write_text("eins\n\n" + "lang " * 200_000 + "\nvier\n")
    (tmp_path / "en").write_text("one\ntwo\nthree\nfour\n")
    pairs = usable_pairs(PairFiles(tmp_path / "de", tmp_path / "en").read(), "validation")
    assert pairs == [("eins", "one"), ("vier", "four")]
    assert caplog.text.count("Skipped 1 validation pairs") == 2
    assert read(tmp_path, "a.tsv", tabbed([("lang " * 200_000, "long"), *PAIRS])) == PAIRS


CELL = st.text('ab ,;"\n\\', min_size=1, max_size=6).map("x{}.".format)


@SEEDED
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;"))
def test_any_sheet_comes_back(tmp_path_factory, pairs, delimiter):
    folder, content = (
        tmp_path_factory.mktemp("sheet"),
        sheet([("source", "target"), *pairs], delimiter=delimiter),
    )
    for settings in ({"delimiter": delimiter}, {}):
        try:
            assert read(folder, "a.csv", content, **settings) == pairs
        except InputError as error:  # only where the same bytes are also rows with two stray marks
            start, end = map(int, re.search(r"line (\d+): a quotation mark .* to (\d+)", str(error)).groups())
            assert all(delimiter in line for line in content.splitlines()[start - 1 : end] if line.strip())


def test_a_letter_in_a_cell_is_one_text(tmp_path):
    pairs = [*PAIRS, ("Hallo Tom,\nja, gern.", "Dear Tom, hello,\nyes, gladly.")]
    assert read(tmp_path, "a.csv", sheet(pairs)) == pairs


def test_named_columns_that_are_left_out_are_reported(tmp_path, caplog):
    assert read(tmp_path, "a.tsv", "source\ttarget\tfeatures\nHaus\tHäuser\tPL\n") == [("Haus", "Häuser")]
    assert "leaving out 'features'" in caplog.text


def test_a_glossary_s_columns_are_two_or_named(tmp_path):
    (path := tmp_path / "terms.csv").write_text("t-1,Hund,hound\n")
    with pytest.raises(InputError, match="name them source and target"):
        read_glossary(path)
    path.write_text("de,en,note\nHund,hound,rare\n")
    with pytest.raises(InputError, match="Keep two columns"):
        read_glossary(path)
    path.write_text("id,source,target\nt-1,Hund,hound\n")
    assert read_glossary(path) == [("Hund", "hound")]
    path.write_text("es,it\nHund,hound\n")
    assert read_glossary(path) == [("es", "it"), ("Hund", "hound")]
