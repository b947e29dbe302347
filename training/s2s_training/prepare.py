"""From a corpus to a run that is ready for its first step or, if it was imported, for export."""

import logging
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from s2s_export.bundle.spec import LengthCap, ModelSpec
from s2s_export.bundle.stored import checksums_of
from s2s_export.bundle.text_files import save_text_files
from s2s_export.run.folder import (
    LEXICON,
    RUN_FORMAT,
    TRAINED_SOURCES,
    VALIDATION,
    Run,
    RunRecord,
    save_validation,
    with_checksums,
)
from s2s_export.run.tensors import load_tensors, save_tensors
from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.options import MAX_SOURCE_TOKENS
from s2s_export.text.pairs import Pair, group_references, usable_pairs
from s2s_export.text.sentences import split_sentences
from s2s_export.text.spans import PLACEHOLDERS
from s2s_export.text.tokenizers import PAD, UNKNOWN, Tokenizer, train_tokenizer
from s2s_export.text.word_list import WordLists
from s2s_training.corpus import Corpus
from s2s_training.examples import Examples
from s2s_training.lexicon import learn_lexicon, merge_lexicons
from s2s_training.overlap import save_trained_sources, source_hashes
from s2s_training.recipe import Recipe
from s2s_training.text_processing import learn_text_processing, with_earlier_words

log = logging.getLogger(__name__)

_SAMPLED_SOURCES, _PARAGRAPH_SHARE = 1000, 0.25


@dataclass(frozen=True)
class Splits:
    train: Examples
    valid: Examples
    test: Examples | None

    @classmethod
    def encode(cls, corpus: Corpus, model: Model, longest: int) -> Splits:
        def encode(pairs: list[Pair], part: str) -> Examples:
            return Examples.for_model(pairs, model, longest, part)

        assert corpus.valid is not None
        test = None if corpus.test is None else encode(corpus.test, "test")
        return cls(encode(corpus.train, "training"), encode(corpus.valid, "validation"), test)


@dataclass
class _NewModel:
    spec: ModelSpec
    source: Tokenizer
    target: Tokenizer
    words: WordLists | None


def start_run(folder: Path, recipe: Recipe, corpus: Corpus, fingerprint: str, parent: Run | None) -> Splits:
    """A run that fine-tunes `parent` keeps its tokenizers, and what it knew of lengths and translations."""
    model = _learn_text(recipe, corpus, parent)
    splits = Splits.encode(corpus, model, recipe.training.max_length)
    card = {key: value for key, value in msgspec.structs.asdict(recipe.card).items() if value}
    writes_words = recipe.target.kind in ("spacy", "whitespace") and model.spec.has_attention
    spec = msgspec.structs.replace(
        model.spec,
        length_cap=splits.train.length_cap(),
        length_floor=splits.train.length_floor(),
        copies_unknown=writes_words and bool(np.any(splits.train.target.ids == UNKNOWN)),
        provenance=msgspec.structs.replace(corpus.provenance, training_pairs=len(splits.train), **card),
        knows_paragraphs=_mostly_paragraphs(splits.train.pairs, model.source, model.spec.source.language),
    )
    save_text_files(folder, model.source, model.target, model.words)
    save_trained_sources(folder, source_hashes((text for text, _ in splits.train.pairs), spec.source), parent)
    save_validation(folder, group_references(splits.valid.pairs))
    lexicon = _with_placeholders(learn_lexicon(splits.train, len(model.source), len(model.target)), model)
    if parent is None:
        save_tensors(folder / LEXICON, lexicon)
    else:
        spec = _with_inheritance(spec, parent.spec)
        if unknown := int(np.sum(splits.train.target.ids == UNKNOWN)):
            log.warning(
                "%d target tokens are not in the vocabulary of %s, and cannot be learned.",
                unknown,
                parent.folder,
            )
        # The new pairs' lexicon alone would shut out all that the model knew before.
        if inherited := parent.path(LEXICON):
            save_tensors(folder / LEXICON, merge_lexicons(load_tensors(inherited), lexicon))
    RUN_FORMAT.write(folder, RunRecord(spec, checksums_of(folder), msgspec.to_builtins(recipe), fingerprint))
    return splits


def _learn_text(recipe: Recipe, corpus: Corpus, parent: Run | None) -> _NewModel:
    """Returns the tokenizers and the text processing, with a spec that knows nothing yet of lengths."""
    processes, text, words = parent.spec.text is not None if parent else recipe.processes_text, None, None
    if parent is None:
        reserved = PLACEHOLDERS if processes else ""
        source = train_tokenizer(recipe.source, [pair[0] for pair in corpus.train], reserved)
        target = train_tokenizer(recipe.target, [pair[1] for pair in corpus.train], reserved)
    else:
        source, target = parent.source, parent.target
    if processes:
        text, words = learn_text_processing(corpus.train, source, target, recipe.text.copy)
        if parent and parent.words:
            text, words = parent.spec.text, with_earlier_words(words, parent.words)
    spec = ModelSpec(
        source=msgspec.structs.replace(source.config, language=source.config.language or corpus.language),
        target=target.config,
        architecture=msgspec.to_builtins(recipe.model),
        length_cap=LengthCap(0, 1),
        text=text,
        has_attention=recipe.model.attention != "none",
        copies_unknown=False,
        metric=recipe.training.metric,
    )
    return _NewModel(spec, source, target, words)


def _with_placeholders(lexicon: dict[str, Tensor], model: Model) -> dict[str, Tensor]:
    """Puts each placeholder, with any space before it, on the shortlist of lines that have it."""
    for placeholder in PLACEHOLDERS if model.spec.text else ():
        [targets] = model.target.encode([f"{placeholder} {placeholder}"])
        ranks = lexicon["likely"][model.source.tokens.index(placeholder)]
        ranks[:] = torch.tensor([*dict.fromkeys(targets), *[PAD] * len(ranks)][: len(ranks)])
    return lexicon


def add_data(run: Run, train: list[Pair] | None, valid: list[Pair] | None) -> None:
    """Gives an imported run what export needs of the data."""
    spec, written = run.spec, []
    if train is not None:
        corpus = Corpus(train, valid).ready(spec.source)
        examples = Examples.for_model(corpus.train, run, MAX_SOURCE_TOKENS, "training")
        save_tensors(run.folder / LEXICON, learn_lexicon(examples, len(run.source), len(run.target)))
        paragraphs = _mostly_paragraphs(examples.pairs, run.source, spec.source.language)
        spec = msgspec.structs.replace(
            spec,
            length_cap=examples.length_cap(),
            length_floor=examples.length_floor(),
            knows_paragraphs=paragraphs,
        )
        # The other toolkit has also seen the pairs that were held out here.
        save_trained_sources(run.folder, source_hashes((text for text, _ in train), spec.source), None)
        valid, written = corpus.valid, [LEXICON, TRAINED_SOURCES]
    if valid is not None:
        pairs = usable_pairs(valid, "validation")
        examples = Examples.for_model(pairs, run, MAX_SOURCE_TOKENS, "validation")
        save_validation(run.folder, group_references(examples.pairs))
        written.append(VALIDATION)
    record = msgspec.structs.replace(run.record, spec=spec)
    RUN_FORMAT.write(run.folder, with_checksums(record, run.folder, *written))


def _mostly_paragraphs(pairs: list[Pair], source: Tokenizer, language: str) -> bool:
    sample = pairs[:: max(1, len(pairs) // _SAMPLED_SOURCES)]
    several = [len(split_sentences(text, language, source.clean)) > 1 for text, _ in sample]
    return bool(np.mean(several) > _PARAGRAPH_SHARE)


def _with_inheritance(spec: ModelSpec, parent: ModelSpec) -> ModelSpec:
    before, now = parent.provenance, spec.provenance
    provenance = msgspec.structs.replace(
        now,
        data=f"{now.data}, starting from a model trained on: {before.data}",
        terms="; ".join(dict.fromkeys(filter(None, [before.terms, now.terms]))),
    )
    return msgspec.structs.replace(
        spec,
        length_cap=max(spec.length_cap, parent.length_cap, key=lambda cap: cap.ratio),
        length_floor=parent.length_floor,
        copies_unknown=parent.copies_unknown,
        bans=parent.bans,
        length_penalty=parent.length_penalty,
        stop_early=parent.stop_early,
        knows_paragraphs=spec.knows_paragraphs or parent.knows_paragraphs,
        provenance=provenance,
    )
