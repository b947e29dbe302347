import functools
import gzip
import hashlib
import random
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s2s_export import InputError
from s2s_export.text.tokenizers import TokenizerConfig, train_tokenizer
from s2s_training.corpus import Corpus
from s2s_training.datasets import multi30k, numbers
from s2s_training.examples import Examples
from s2s_training.lexicon import learn_lexicon
from samples import SEEDED


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server with made-up files under Multi30k's names."""
    folder = tmp_path / "served"
    folder.mkdir()
    for name in multi30k.SHA256:
        (folder / name).write_bytes(gzip.compress(f"{name}\n".encode()))
    sums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    with HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(multi30k, "SHA256", sums)
        monkeypatch.setenv("S2S_MULTI30K_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("S2S_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_multi30k_is_downloaded_once(mirror):
    corpus = multi30k.load()
    assert (corpus.train, corpus.valid) == ([("train.de.gz", "train.en.gz")], [("val.de.gz", "val.en.gz")])
    for path in mirror.iterdir():
        path.unlink()
    assert multi30k.load() == corpus


def test_a_download_with_the_wrong_checksum_is_not_kept(mirror, tmp_path):
    (mirror / "train.de.gz").write_bytes(gzip.compress(b"other\n"))
    with pytest.raises(InputError, match="does not match its checksum"):
        multi30k.load()
    assert list((tmp_path / "cache" / "multi30k").iterdir()) == []


def test_a_failed_download_names_the_mend(mirror):
    (mirror / "val.en.gz").unlink()
    with pytest.raises(InputError, match=r"cannot download val\.en\.gz.*S2S_MULTI30K_URL"):
        multi30k.load()


def test_numbers_are_spelled_in_english():
    spelled = [numbers.spell(n, random.Random(0)) for n in (0, 13, 40, 700, 905_018)]
    plain = [text.replace(" and ", " ") for text in spelled]
    assert plain == ["zero", "thirteen", "forty", "seven hundred", "nine hundred five thousand eighteen"]


@SEEDED
@given(
    st.lists(
        st.tuples(
            st.text("aAbc ", min_size=1, max_size=4).filter(str.strip), st.text("xy", min_size=1, max_size=2)
        ),
        max_size=80,
    )
)
def test_a_held_out_split_shares_no_source_with_training(pairs):
    pairs = [*pairs, ("one", "1"), ("two", "2")]
    ready = Corpus(pairs).ready(TokenizerConfig(lowercase=True))
    train, valid = ready.train, ready.valid
    assert sorted(train + valid) == sorted(pairs)
    seen, held = ({tuple(source.lower().split()) for source, _ in part} for part in (train, valid))
    assert seen and held and not seen & held


def test_the_lexicon_finds_each_word_s_translation():
    rng = random.Random(0)
    lines = [rng.sample("abcdefgh", 4) for _ in range(200)]
    pairs = [(" ".join(words), " ".join(sorted(words)).upper()) for words in lines]
    source, target = (
        train_tokenizer(TokenizerConfig("whitespace"), side) for side in zip(*pairs, strict=True)
    )
    lexicon = learn_lexicon(Examples.encode(pairs, source, target, 99, "training"), len(source), len(target))
    assert [target.tokens[id_] for id_ in lexicon["likely"][4:, 0]] == [t.upper() for t in source.tokens[4:]]
