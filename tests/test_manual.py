"""The manual's examples run as they are written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from samples import FOREIGN, ROOT, caption_pairs, captions, number_pairs, write_pairs

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["bash", "-e", "-o", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [
        [*INTERPRETERS[kind], code] for excuse, kind, code in blocks if kind in INTERPRETERS and not excuse
    ]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def workspace(tmp_path, numbers):
    """The files that the examples name, in small versions."""
    pairs = list(dict.fromkeys(caption_pairs(400)))
    for name, part in {"train": pairs[40:160], "val": pairs[:20], "test": pairs[20:40]}.items():
        for language, lines in zip(["de", "en"], zip(*part, strict=True), strict=True):
            (tmp_path / f"{name}.{language}").write_text("\n".join(lines), "utf-8")
    for name in ("mine.tsv", "candidates.tsv"):
        write_pairs(tmp_path / name, pairs[160:220])
    write_pairs(tmp_path / "numbers.tsv", number_pairs(100))
    write_pairs(tmp_path / "words.tsv", [(word, " ".join(word)) for word, _ in number_pairs(40)])
    write_pairs(tmp_path / "terms.tsv", [("Hund", "hound")])
    (tmp_path / "words.txt").write_text("twelve\nforty-two\n")
    (tmp_path / "captions.de").write_text("\n".join(captions(20)), "utf-8")
    shutil.copytree(numbers / "run", tmp_path / "runs" / "numbers")
    shutil.copytree(numbers / "bundle", tmp_path / "bundles" / "numbers")
    shutil.copytree(FOREIGN / "joeynmt" / "gru-bahdanau-words", tmp_path / "joey_model")
    shutil.copytree(FOREIGN / "opennmt" / "brnn-mlp-bridge-pieces", tmp_path / "opennmt")
    (tmp_path / "exported").symlink_to(ROOT / "exported")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, workspace):
    if page.name == "embedding.md":
        pytest.importorskip("ray")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in examples(page):
        result = subprocess.run(command, cwd=workspace, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, command[-1] + result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
