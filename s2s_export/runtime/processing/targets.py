"""Prepares a given target, for scoring, training or a prefix, in the way that its source was prepared."""

from s2s_export.runtime.backends.protocol import Model
from s2s_export.runtime.processing.segment import Segment
from s2s_export.text.casing import truecased
from s2s_export.text.patterns import lazy_pattern
from s2s_export.text.spans import PLACEHOLDER, PLACEHOLDERS

_HAS_STOP = lazy_pattern(r"[.!?…。！？।]\W{0,3}$")


def mask_target(model: Model, segment: Segment, target: str, is_whole: bool = True) -> str:
    """Returns the target as the model would write it for this segment."""
    assert model.spec.text and model.words
    text = target.strip()
    if segment.lead:
        text = text.removeprefix(segment.lead.output.strip())
    if segment.trail:
        text = text.removesuffix(segment.trail.output.strip())
    for tag in segment.tags:
        text = text.replace(tag.text, "", 1)
    text = PLACEHOLDER.sub(" ", text)
    for span, placeholder in sorted(
        zip(segment.spans, PLACEHOLDERS, strict=False), key=lambda it: -len(it[0].output)
    ):
        if (start := find_span(span.output, text)) >= 0:
            text = text[:start] + model.target.as_word(placeholder) + text[start + len(span.output) :]
    if segment.in_capitals and text.isupper():
        text = truecased(text, model.words.target)
    text = text.strip()
    if is_whole and segment.added_stop and text and not _HAS_STOP.search(text):
        text += model.spec.text.target_stops[model.spec.text.stops.index(segment.added_stop)]
    return text


def find_span(span: str, text: str) -> int:
    """Returns where the text holds the span on its own, or -1. Neither 13, 3.5 nor 3rd holds the span 3."""

    def continues(edge: str, beyond: str) -> bool:
        joined = edge.isdigit() and beyond[:1] in tuple(".,:") and beyond[1:].isdigit()
        return joined or (edge.isalnum() and beyond[:1].isascii() and beyond[:1].isalnum())

    start = text.find(span)
    while start >= 0:
        end = start + len(span)
        if not (
            continues(span[0], text[max(0, start - 2) : start][::-1])
            or continues(span[-1], text[end : end + 2])
        ):
            break
        start = text.find(span, start + 1)
    return start
