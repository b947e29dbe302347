"""Compressed files, and the formats that are not delimited text."""

import datetime
import io
import json
import subprocess
import sys
import zipfile
from compression import bz2, gzip, lzma, zstd
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_tables import PAIRS, read, sheet, tabbed

from s2s_export import InputError
from s2s_export.text.formats import read_texts
from s2s_export.text.pairs import PairFiles

SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
CODECS = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        page = book.create_sheet()
        for row in rows:
            page.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


def tmx(units, source="de-DE"):
    variants = (
        "".join(f'<tuv xml:lang="{language}"><seg>{text}</seg></tuv>' for language, text in unit.items())
        for unit in units
    )
    body = "".join(f"<tu><note>checked</note>{each}</tu>" for each in variants)
    return f'<tmx version="1.4"><header srclang="{source}"/><body>{body}</body></tmx>'


def xliff(unit, version, more=""):
    units = "".join(
        unit.format(f"<source>{escape(a)}</source><target>{escape(b)}</target>") for a, b in PAIRS
    )
    return f'<xliff xmlns="urn:oasis:names:tc:xliff:document:{version}"><file>{units}{more}</file></xliff>'


TMX = tmx({"en-US": escape(target), "DE-de": escape(source)} for source, target in PAIRS)
PO = 'msgid ""\nmsgstr "Language: en\\n"\n' + "".join(
    "\nmsgid {}\nmsgstr {}\n".format(*(json.dumps(text, ensure_ascii=False) for text in pair))
    for pair in PAIRS
)
UNFINISHED_UNIT = '<trans-unit><source>Neu</source><target state="new">Neu</target></trans-unit>'
UNFINISHED_SEGMENTS = "".join(
    f"<unit {unit}><segment {segment}><source>Neu</source><target>Neu</target></segment></unit>"
    for unit, segment in [('translate="no"', ""), ("", 'state="initial"')]
)
FILES = {
    **{f"a.csv.{name}": codec.compress(sheet(PAIRS).encode()) for name, codec in CODECS.items()},
    "a.zip": zipped({"data/": "", "data/a.csv": sheet(PAIRS), "__MACOSX/data/._a.csv": "x"}),
    "arrays.json": json.dumps(PAIRS, indent=2),
    "objects.json": json.dumps([{"source": a, "target": b, "note": "x" * 40_000} for a, b in PAIRS]),
    "a.parquet": parquet(de=SOURCES, en=TARGETS, __index_level_0__=[4, 5, 6, 7]),
    "named.parquet": parquet(id=[4, 5, 6, 7], target=TARGETS, source=SOURCES),
    "a.xlsx": workbook(PAIRS),
    "titled.xlsx": workbook(
        [[None, "My corpus"], [], [None, "German", "English"], *([None, *p] for p in PAIRS)]
    ),
    "dated.xlsx": workbook([["source", "target", "day"], *([*p, datetime.date(2020, 1, 2)] for p in PAIRS)]),
    "a.tmx": TMX,
    "utf-16.tmx.gz": gzip.compress(TMX.encode("utf-16")),
    "one.xlf": xliff(
        "<trans-unit>{}<alt-trans><target>No</target></alt-trans></trans-unit>", 1.2, UNFINISHED_UNIT
    ),
    "two.xliff": xliff("<unit><segment>{}</segment></unit>", 2.0, UNFINISHED_SEGMENTS),
    "a.po": PO + '\n#, fuzzy\nmsgid "Neu"\nmsgstr "Guessed"\n\n#~ msgid "Alt"\n#~ msgstr "Old"\n',
    "windows.po": PO.replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_clean_pairs(tmp_path, name):
    assert read(tmp_path, name, FILES[name]) == PAIRS


@pytest.mark.parametrize("name", [name for name in FILES if not name.endswith(".po")])
def test_a_file_that_was_cut_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, name, FILES[name][:-12])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        *((f"a.{name}", tabbed(PAIRS), "cannot read") for name in [*CODECS, "zip"]),
        ("a.zip", zipped({"a.de": "Ja.", "a.en": "Yes."}), "holds 2 files"),
        ("a.tar.gz", gzip.compress(b"a"), "unpack it"),
        ("a.json", '[["a", "b"], "c"]', "item 2: not an object or an array"),
        ("a.xlsx", workbook(PAIRS, PAIRS), "has the sheets"),
        ("a.xlsx", workbook([*PAIRS, ["Halb.", datetime.date(2020, 1, 2)]]), "line 5: .* date"),
        ("a.tmx", tmx([{"de": "Ja", "en": "Yes", "fr": "Oui"}]), "which of 'de', 'en', 'fr'"),
        ("a.tmx", tmx([{"de": "Ja", "en": "Yes"}], source="*all*"), "which of 'de', 'en'"),
        ("a.tmx", tmx([{"de": "Ja", "zh-Hans": "对"}, {"de": "Ja", "zh-Hant": "對"}]), "which of"),
        ("a.parquet", parquet(a=pa.array([b"\xff"]).view(pa.string()), b=["b"]), "not a valid Parquet"),
        ("a.tmx", "<html></html>", "root element is html"),
        (
            "a.tmx",
            '<!DOCTYPE tmx [<!ENTITY e SYSTEM "a.txt">]>' + tmx([{"de": "&e;", "en": "b"}]),
            "not valid XML",
        ),
        ("a.po", 'msgid "Ja"\nnonsense\n', "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_that_cannot_be_read_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, content)


def test_columns_choose_a_translation_memory_s_languages_and_its_markup_is_left_out(tmp_path):
    bold = 'Ein <bpt i="1">&lt;b&gt;</bpt>Hund<ept i="1">&lt;/b&gt;</ept> <hi>rennt</hi>.'
    content = tmx([{"de": bold, "en": "A dog runs.", "fr-FR": "Un chien court."}, {"de": "Ja", "en": "Yes"}])
    assert read(tmp_path, "a.tmx", content, columns=("fr", "de")) == [("Un chien court.", "Ein Hund rennt.")]
    content = tmx([{"de": "Ja", "zh-Hans": "对"}, {"de": "Ja", "zh-Hant": "對"}])
    assert read(tmp_path, "a.tmx", content, columns=("de", "zh-Hant")) == [("Ja", "對")]
    content = tmx([{"en-GB": "colour", "en-US": "color"}], source="en-US")
    assert read(tmp_path, "a.tmx", content) == [("color", "colour")]


def test_plurals_numbers_and_nested_fields(tmp_path):
    plural = 'msgid "Hund"\nmsgid_plural "Hunde"\nmsgstr[0] "dog"\nmsgstr[1] "dogs"\n'
    assert read(tmp_path, "a.po", plural) == [("Hund", "dog"), ("Hunde", "dogs")]
    numbers = workbook([["twelve", 12], ["a half", 0.5]])
    assert read(tmp_path, "a.xlsx", numbers) == [("twelve", "12"), ("a half", "0.5")]
    nested = parquet(translation=[{"en": b, "de": a} for a, b in PAIRS])
    assert read(tmp_path, "a.parquet", nested, columns=("de", "en")) == PAIRS


ONE_COLUMN = {
    "a.txt.zst": zstd.compress("\n".join(SOURCES).encode()),
    "a.zip": zipped({"a.txt": "\n".join(SOURCES)}),
    "a.json": json.dumps(SOURCES).encode(),
    "a.jsonl": "\n".join(json.dumps({"text": source}) for source in SOURCES).encode(),
    "a.parquet": parquet(de=SOURCES),
    "a.xlsx": workbook([None, source] for source in SOURCES),
}


@pytest.mark.parametrize("name", ONE_COLUMN)
def test_a_table_of_one_column_is_read_as_lines(s2s, tmp_path, name):
    (path := tmp_path / name).write_bytes(ONE_COLUMN[name])
    assert s2s("translate", "-i", path) == s2s("translate", *SOURCES)
    assert PairFiles(path, path).read() == list(zip(SOURCES, SOURCES, strict=True))


@pytest.mark.parametrize("name", ["arrays.json", "a.parquet", "a.xlsx", "a.tmx", "a.po"])
def test_a_file_of_pairs_is_not_translated_as_lines(refused, tmp_path, name):
    content = FILES[name]
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert "--pairs" in refused("translate", "-i", tmp_path / name)


@pytest.mark.parametrize("suffix", [*CODECS, "zip"])
def test_an_output_is_compressed_as_its_name_says(s2s, tmp_path, suffix):
    path = tmp_path / f"out.txt.{suffix}"
    assert s2s("translate", "Ein Hund.", "Eine Frau.", "-o", path)[0] == 0
    content = (
        CODECS[suffix].decompress(path.read_bytes())
        if suffix in CODECS
        else zipfile.Path(path, "out.txt").read_bytes()
    )
    assert content == b"A dog.\nA woman.\n"
    assert read_texts(path) == ["A dog.", "A woman."]
    assert b"partial" not in path.read_bytes()


def test_an_output_is_not_named_for_a_format_that_it_lacks(refused, tmp_path):
    assert "would not be a .xlsx file" in refused("translate", "Hund", "-o", tmp_path / "out.xlsx")


def test_a_missing_reader_names_its_extra(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(ONE_COLUMN["a.xlsx"])
    program = "import sys; sys.modules['python_calamine'] = None; import s2s_export.__main__"
    command = [sys.executable, "-c", program, "translate", "-i", tmp_path / "a.xlsx"]
    assert '[tables]"' in subprocess.run(command, capture_output=True, text=True).stderr
