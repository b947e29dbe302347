"""Translating sources that have references."""

from dataclasses import replace

from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.text.metrics import Comparison
from s2s_export.text.pairs import References


def compare(
    pipeline: Pipeline, references: References, options: DecodeOptions = DEFAULT_OPTIONS
) -> Comparison:
    translations = pipeline.translate(list(references), options)
    outputs = [translation.text for translation in translations]
    comparison = Comparison.of(outputs, list(references.values()), pipeline.model.target.config)
    return replace(comparison, truncated=sum(translation.truncated for translation in translations))
