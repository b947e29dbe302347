"""Translating sources that have references."""

from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.text.metrics import Comparison
from s2s_export.text.pairs import References


def compare(
    pipeline: Pipeline, references: References, options: DecodeOptions = DEFAULT_OPTIONS
) -> Comparison:
    """A model that writes lowercase is compared in lowercase."""
    outputs = [translation.text for translation in pipeline.translate(list(references), options)]
    return Comparison.of(outputs, list(references.values()), pipeline.spec.target.lowercase)
