"""What is done to translations once they are written: a glossary, and alignments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from s2s_export.runtime.alignment import with_alignments
from s2s_export.runtime.backend import Model
from s2s_export.runtime.glossary import glossary_of
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.writing import ranked

Score = Callable[[Sequence[str], Sequence[str], DecodeOptions], list[Translation]]


def apply_glossary(
    model: Model,
    sentences: list[str],
    written: list[Translation],
    prefixes: Mapping[int, list[int]],
    options: DecodeOptions,
    score: Score,
) -> list[Translation]:
    """A text that changes is scored again, so that its tokens and figures are its own."""
    glossary, target = glossary_of(options.glossary, model.source.config.matching_rules), model.target
    lists = [[replace(best, alternatives=()), *best.alternatives] for best in written]
    edits = {}
    for index, (sentence, found) in enumerate(zip(sentences, lists, strict=True)):
        fixed = len(target.join([target.tokens[id_] for id_ in prefixes.get(index, ())]))
        for rank, translation in enumerate(found):
            if translation.source_tokens is not None:  # a blank sentence has none
                text = glossary.apply(model, sentence, translation, fixed)
                if text != translation.text:
                    edits[index, rank] = text
    if edits:
        plain = options.changed({"alignments": False, "glossary": ()})
        scored = score([sentences[index] for index, _ in edits], list(edits.values()), plain)
        for (index, rank), translation in zip(edits, scored, strict=True):
            cut = lists[index][rank].truncated
            lists[index][rank] = replace(
                translation,
                truncated=cut,
                log_probs=translation.log_probs[: len(translation.tokens) + (not cut)],
            )
    distinct = ({translation.text: translation for translation in found[::-1]}.values() for found in lists)
    return [ranked(sorted(found, key=lambda each: (each.truncated, -each.score))) for found in distinct]


def finish(model: Model, line: str, best: Translation, options: DecodeOptions) -> Translation:
    """Adds alignments, and drops attention that was needed only on the way."""
    if not (options.alignments or options.glossary):
        return best
    found = [best, *best.alternatives]
    if options.alignments:
        found = [with_alignments(model, translation, line) for translation in found]
    if not options.attention:
        found = [replace(translation, attention=None, source_tokens=None) for translation in found]
    return ranked(found)
