"""The files that say how a run or a bundle reads and writes text: its tokenizers and its word lists."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from s2s_export.bundle.spec import ModelSpec
from s2s_export.errors import BundleError
from s2s_export.text.tokenizers import Tokenizer, load_tokenizer
from s2s_export.text.word_list import WordList, WordLists

_WORD_LISTS = "words.npz"


def load_text_files(
    spec: ModelSpec, read: Callable[[str], bytes]
) -> tuple[Tokenizer, Tokenizer, WordLists | None]:
    """`read` gives a file's bytes by its name."""
    source, target = load_tokenizer(spec.source, "source", read), load_tokenizer(spec.target, "target", read)
    if spec.text is None:
        return source, target, None
    try:
        with np.load(io.BytesIO(read(_WORD_LISTS)), allow_pickle=False) as tables:
            source_words = WordList(tables["source"], spec.source.matching_rules, spec.text.endings)
            return (
                source,
                target,
                WordLists(source_words, WordList(tables["target"], spec.target.matching_rules)),
            )
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise BundleError(f"{_WORD_LISTS} does not hold word lists: {error}") from error


def save_text_files(folder: Path, source: Tokenizer, target: Tokenizer, words: WordLists | None) -> None:
    source.save(folder, "source")
    target.save(folder, "target")
    if words:
        source_table, target_table = (np.ascontiguousarray(it.table) for it in words)  # compresses better
        np.savez_compressed(folder / _WORD_LISTS, source=source_table, target=target_table)
