"""A bundle in words: its model card, and what s2s info prints."""

from s2s_export.bundle.manifest import FastForm, Manifest
from s2s_export.text.tokenizers import TokenizerConfig

_MODEL = (
    "{cell}, encoder {encoder_layers} x {encoder_size}, decoder {decoder_layers} x {decoder_size}, "
    "attention {attention}, head {head}"
)
_SHOWN = {
    "bleu": "BLEU {bleu:.2f}, chrF {chrf:.2f}",
    "sequence_error": "sequence error {sequence_error:.2f}%, token error {token_error:.2f}%",
}


def facts(manifest: Manifest, source_vocabulary: int, target_vocabulary: int) -> dict[str, str]:
    spec, provenance = manifest.spec, manifest.spec.provenance
    described = {
        "Scope": provenance.domain,
        "Data": provenance.data
        + f", {provenance.training_pairs:,} training pairs" * bool(provenance.training_pairs),
        "Terms": provenance.terms or "Those of the training data",
        "Command": provenance.command,
        "Model": _MODEL.format_map(spec.architecture),
        "Source": _tokens(spec.source, source_vocabulary),
        "Target": _tokens(spec.target, target_vocabulary),
        "Length cap": f"{spec.length_cap.ratio} x source tokens + {spec.length_cap.slack}",
        "Formats": ", ".join(manifest.formats),
        "Fast form": _fast_form("int8", manifest.int8),
        "On CUDA": _fast_form("fp16", manifest.fp16),
    }
    for split, scores in provenance.scores.items():
        described[split.capitalize()] = _SHOWN[spec.metric].format_map(scores) + " (exact, beam 5)"
    return {name: " ".join(value.split()) for name, value in described.items() if value}


def model_card(described: dict[str, str]) -> str:
    # An indented block keeps users' file names from being read as Markdown or HTML.
    sections = [f"## {name}\n\n    {value}\n" for name, value in described.items()]
    use = "A model for s2s-export. Run it with `s2s translate -m THIS_FOLDER`.\n"
    return "\n".join(["# Model card\n", use, *sections])


def _tokens(config: TokenizerConfig, size: int) -> str:
    notes = [config.language, "lowercased" * config.lowercase, "reversed" * config.reverse]
    return ", ".join([config.kind, f"{size:,} tokens", *filter(None, notes)])


def _fast_form(precision: str, form: FastForm | None) -> str:
    if form is None:
        return "none: the bundle runs exact"
    shortlist = "" if form.shortlist is None else " with a shortlist"
    ranks = " of lower rank" * form.low_rank
    cost = "" if form.cost is None else f"expected cost {form.cost:.2f} ± {form.cost_error:.2f}; "
    error = "" if form.cost is None else f" (difference ± {form.difference_error:.2f})"
    return (
        f"{precision}{ranks}{shortlist}, {'the default' if form.is_cheap else 'left out as too costly'}; "
        f"{cost}{form.metric} {form.fast_figure:.2f} against {form.exact_figure:.2f} exact{error} "
        f"on {form.lines:,} validation lines"
    )
