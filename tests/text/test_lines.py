import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import InputError
from s2s_export.text.lines import read_blocks, read_lines
from s2s_export.text.pairs import PairFiles
from samples import SEEDED

LINES = ["Ein Mädchen", "", " ", "a\u2028b\x85c\x0cd\re", "Ende"]


TEXT = "\n".join(LINES) + "\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean", TEXT.encode()),
        ("crlf", TEXT.replace("\n", "\r\n").encode()),
        ("no-last-newline", TEXT[:-1].encode()),
        ("bom", TEXT.encode("utf-8-sig")),
        ("utf-16", TEXT.encode("utf-16")),
        ("packed.gz", gzip.compress(TEXT.encode(), mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_lines(tmp_path / name) == LINES


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("ok\nok\nMädchen\n".encode("cp1252"), "line 3: not valid text.*--encoding"),
        (b"a\rb\rc\r", "CR alone"),
        ("a\nb\n".encode("utf-16-le"), "line 1: holds a NUL"),
        (b"ok\n" + b"x" * 1_000_000, "line 2: longer than"),
    ],
    ids=["windows-1252", "cr", "utf-16-without-mark", "huge-line"],
)
def test_an_unreadable_file_names_its_cause(tmp_path, content, words):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_lines(tmp_path / "file")


@SEEDED
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff"))), st.integers(1, 9))
def test_lines_survive_any_split_into_chunks(lines, size):
    class Trickle(io.BytesIO):
        def read1(self, _):
            return self.read(size)

    stream = Trickle("".join(line + "\r\n" for line in lines).encode())
    assert [line for block in read_blocks(stream, "stream") for line in block] == lines


def test_tab_separated_pairs_keep_quotes_and_drop_extra_columns(tmp_path):
    (tmp_path / "pairs").write_text('"Hi," he said.\t"嗨"\tCC-BY\n"Open\t开\n', "utf-8")
    assert PairFiles(tmp_path / "pairs").read() == [('"Hi," he said.', '"嗨"'), ('"Open', "开")]


def test_pairs_saved_with_every_field_quoted(tmp_path):
    (tmp_path / "pairs").write_text('"Say ""hi""."\t"Sag ""hallo""."\n\n"Go"\t"Geh"\n')
    assert PairFiles(tmp_path / "pairs").read() == [('Say "hi".', 'Sag "hallo".'), ("", ""), ("Go", "Geh")]
