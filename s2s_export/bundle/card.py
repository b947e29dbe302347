"""Describes a bundle in words, for its model card and for s2s info."""

from collections import defaultdict

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import QualityReport
from s2s_export.text.tokenizers import Tokenizer

_MODEL = (
    "{cell}, encoder {encoder_layers} x {encoder_size}, decoder {decoder_layers} x {decoder_size}, "
    "attention {attention}, head {head}"
)
_SCORES = {
    "bleu": "BLEU {bleu:.2f}, chrF {chrf:.2f}",
    "sequence_error": "sequence error {sequence_error:.2f}%, token error {token_error:.2f}%",
}


def describe_bundle(bundle: Bundle) -> dict[str, str]:
    spec, provenance = bundle.spec, bundle.spec.provenance
    pairs = f", {provenance.training_pairs:,} training pairs" if provenance.training_pairs else ""
    facts = {
        "Scope": provenance.domain,
        "Data": provenance.data + pairs,
        "Terms": provenance.terms or "Those of the training data",
        "Command": provenance.command,
        "Model": _MODEL.format_map(defaultdict(lambda: "?", spec.architecture)) if spec.architecture else "",
        "Source": _tokens(bundle.source),
        "Target": _tokens(bundle.target),
        "Length cap": f"{spec.length_cap.ratio} x source tokens + {spec.length_cap.slack}",
        "Formats": ", ".join(bundle.manifest.formats),
        "On the CPU": _variant("int8", bundle.manifest.quality.get("int8")),
        "On CUDA": _variant("fp16", bundle.manifest.quality.get("fp16")),
    }
    for split, scores in provenance.scores.items():
        facts[split.capitalize()] = _SCORES[spec.metric].format_map(scores) + " (exact, beam 5)"
    return {name: " ".join(value.split()) for name, value in facts.items() if value}


def model_card(bundle: Bundle) -> str:
    # An indented block keeps users' file names from being read as Markdown or HTML.
    sections = [f"## {name}\n\n    {value}\n" for name, value in describe_bundle(bundle).items()]
    use = "This is a model for s2s-export. Run it with `s2s translate -m THIS_FOLDER`.\n"
    return "\n".join(["# Model card\n", use, *sections])


def _tokens(tokenizer: Tokenizer) -> str:
    config = tokenizer.config
    notes = {config.language: config.language, "lowercased": config.lowercase, "reversed": config.reverse}
    return ", ".join([config.kind, f"{len(tokenizer):,} tokens", *filter(notes.get, notes)])


def _variant(precision: str, report: QualityReport | None) -> str:
    if report is None:
        return "exact (fp32)"
    name = f"low-rank {precision}" if report.low_rank else precision
    name += " with a shortlist" if report.shortlist else ""
    verdict = name if report.passed else f"exact (fp32), because {name} failed the quality check"
    cost = "" if report.cost is None else f"expected cost {report.cost:.2f} ± {report.cost_error:.2f}; "
    error = "" if report.cost is None else f" (difference ± {report.difference_error:.2f})"
    return (
        f"{verdict}; {cost}{report.metric} {report.variant_figure:.2f} against {report.exact_figure:.2f} "
        f"exact{error} on {report.lines:,} validation lines"
    )
