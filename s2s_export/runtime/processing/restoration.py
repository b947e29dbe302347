"""Undoes what protection did to a segment: each span comes back exactly once, wherever the model lost it."""

import math
from dataclasses import replace

import msgspec

from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.processing.editing import EditedOutput, lacks_its_capital, unknown_words
from s2s_export.runtime.processing.postprocessing import n_best_list, with_alternatives
from s2s_export.runtime.processing.segment import SOLID, Segment
from s2s_export.runtime.translation import Translation
from s2s_export.text.patterns import lazy_pattern
from s2s_export.text.spans import PLACEHOLDER, PLACEHOLDERS

_WIDE_MARKS = str.maketrans(",;:!?", "，；：！？")
_TOUCHING = lazy_pattern(rf"(?<={SOLID.pattern})[{PLACEHOLDERS}]|[{PLACEHOLDERS}](?={SOLID.pattern})")


def lacks_a_span(segment: Segment, found: list[Translation]) -> bool:
    return any(
        placeholder not in it.text for it in found for placeholder in PLACEHOLDERS[: len(segment.spans)]
    )


def restore_sentence(
    model: Model, segment: Segment | None, best: Translation, options: DecodeOptions
) -> Translation:
    """Restores a translation and its alternatives. Only a caller who asked for attention gets it."""
    is_simple = not (best.alternatives or best.attention or lacks_its_capital(model, segment, best.text))
    if is_simple and segment is None and not PLACEHOLDER.search(best.text):
        return best
    if is_simple and segment and (filled := _simply_filled(segment, best)):
        return filled
    segment = segment or Segment("")
    if options.prefix or options.glossary:  # their letter case is the caller's
        segment = msgspec.structs.replace(
            segment, in_capitals=False, is_lowercase=segment.is_lowercase or bool(options.prefix)
        )
    return with_alternatives([_restored(model, segment, it, options) for it in n_best_list(best)])


def restore_scored(
    model: Model, segment: Segment, scored: Translation, target: str, options: DecodeOptions
) -> Translation:
    """Gives the tokens of a scored target their spans back. Nothing is added that the target lacks."""
    lead, trail = (it if it and it.output.strip() in target else None for it in (segment.lead, segment.trail))
    tags = tuple(tag for tag in segment.tags if tag.text in target)
    segment = msgspec.structs.replace(
        segment, lead=lead, trail=trail, tags=tags, in_capitals=target.isupper()
    )
    if not segment.text and target.strip() != (lead.output if lead else ""):
        return Translation(target, -math.inf)  # such a source is always copied
    return replace(_restored(model, segment, scored, options, is_given=True), text=target)


def _simply_filled(segment: Segment, translation: Translation) -> Translation | None:
    """A shortcut for the usual case, where each placeholder was written once and nothing else changes."""
    spans = {
        it: span.output
        for it, span in zip(PLACEHOLDERS, segment.spans, strict=False)
        if span.kind != "symbols"
    }
    if (
        segment.has_edits
        or _TOUCHING.search(translation.text)
        or len(spans) < len(segment.spans)
        or sorted(PLACEHOLDER.findall(translation.text)) != [*spans]
    ):
        return None
    if not (spans or segment.unknown):
        return translation
    return replace(
        translation,
        text=PLACEHOLDER.sub(lambda it: spans[it[0]], translation.text),
        tokens=tuple([spans.get(it, it) for it in translation.tokens]),
        unknown=unknown_words(segment, translation),
    )


def _restored(
    model: Model, segment: Segment, translation: Translation, options: DecodeOptions, is_given: bool = False
) -> Translation:
    if not translation.tokens and translation.attention is None:
        translation = replace(translation, source_tokens=(), attention=())
    output = EditedOutput.of(model, translation)
    output.drop_stray_placeholders(PLACEHOLDERS[: len(segment.spans)])
    stop = output.drop_final_stop() if segment.added_stop else ""
    output.recase(segment)
    missing = [it for it in PLACEHOLDERS[: len(segment.spans)] if it not in output.text]
    for placeholder in () if is_given or not translation.source_tokens else missing:
        output.insert_placeholder(placeholder, segment)
    output.space_spans(segment)
    tags = output.insert_tags(segment) if segment.tags and translation.source_tokens else []
    trail = segment.trail
    if trail and stop in tuple("。！？") and len(trail.output) == 1:
        trail = trail._replace(output=trail.output.translate(_WIDE_MARKS))
    output.rows = output.rows if options.reports_attention else None
    return output.finished(segment, tags, trail)
