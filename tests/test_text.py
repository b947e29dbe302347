import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import InputError
from s2s_export.text.lines import read_blocks, read_lines
from s2s_export.text.metrics import Comparison
from s2s_export.text.pairs import PairReader
from s2s_export.text.tokenizers import END, PAD, START, UNKNOWN, TokenizerConfig, train_tokenizer
from samples import SEEDED

LINES = ["Ein Mädchen", "", " ", "a\u2028b\x85c\x0cd\re", "Ende"]
TEXT = "\n".join(LINES) + "\n"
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
    assert PairReader().table(tmp_path / "pairs") == [('"Hi," he said.', '"嗨"'), ('"Open', "开")]


def test_pairs_saved_with_every_field_quoted(tmp_path):
    (tmp_path / "pairs").write_text('"Say ""hi""."\t"Sag ""hallo""."\n\n"Go"\t"Geh"\n')
    assert PairReader().table(tmp_path / "pairs") == [('Say "hi".', 'Sag "hallo".'), ("", ""), ("Go", "Geh")]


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


def test_chinese_is_scored_by_character():
    comparison = Comparison.of(["我喜欢这只狗。"], [["我 喜欢 这 只 猫 。"]], TokenizerConfig())
    assert "tok:zh" in comparison.bleu()[1]
    assert comparison.token_error() == pytest.approx(100 / 7)


@pytest.mark.parametrize(
    ("line", "wrong", "name"),
    [
        ("私は毎朝公園で犬と散歩します。", "私は毎朝公園で猫と散歩します。", "ja-mecab"),
        ("ฉันพาสุนัขไปเดินเล่นทุกเช้า", "ฉันพาแมวไปเดินเล่นทุกเช้า", "char"),
        ("ខ្ញុំស្រឡាញ់ឆ្កែរបស់ខ្ញុំ", "ខ្ញុំស្រឡាញ់ឆ្មារបស់ខ្ញុំ", "char"),
        ("나는 개를 좋아합니다.", "나는 개를 좋아합니다!", "ko-mecab"),
    ],
)
def test_each_script_has_its_bleu_tokenizer(line, wrong, name):
    score, signature = Comparison.of([line], [[line]], TokenizerConfig()).bleu()
    assert (score, f"tok:{name}" in signature) == (pytest.approx(100), True)
    assert 40 < Comparison.of([wrong], [[line]], TokenizerConfig()).bleu()[0] < 99


@pytest.mark.parametrize("kind", ["sentencepiece", "whitespace", "characters"])
@pytest.mark.parametrize("language", ["tr", "TR", ""])
@pytest.mark.parametrize("form", ["none", "NFC", "NFD"])
def test_turkish_is_lowercased_by_its_own_rules(kind, language, form):
    lines = ["Irmak İstanbul'da ılık.", "KIRMIZI İNCİR"]
    trained = train_tokenizer(TokenizerConfig(kind, language, lowercase=True, unicode_form=form), lines)
    assert [round_trip(trained, line) for line in lines] == ["ırmak istanbul'da ılık.", "kırmızı incir"]
    assert Comparison.of(["kırmızı incir"], [lines[1:]], trained.config).sequence_error() == 0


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
