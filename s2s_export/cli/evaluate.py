"""s2s evaluate"""

from pathlib import Path

import click

from s2s_export.cli import options as shared
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translator import Translator
from s2s_export.text.pairs import group_references, usable_pairs


@click.command("evaluate")
@shared.pair_files("", "Test")
@shared.encoding
@shared.translator
def command(encoding: str, translator: Translator, options: DecodeOptions, **files: Path | None) -> None:
    """Score a bundle: BLEU, chrF and error rates. Several targets of one source are its references."""
    from s2s_export.runtime.evaluation import compare

    pairs = shared.read_pair_files(files, "", encoding)
    if pairs is None:
        raise click.UsageError("give --source with --target, or --pairs")
    translator.pipeline.encode([source for source, _ in pairs])  # names a long line before repeats are merged
    comparison = compare(translator.pipeline, group_references(usable_pairs(pairs, "test")), options)
    shared.report_truncated(comparison.truncated, len(comparison.outputs))
    bleu, signature = comparison.bleu()
    click.echo(f"BLEU            {bleu:6.2f}  {signature}")
    click.echo(f"chrF            {comparison.chrf():6.2f}")
    click.echo(f"sequence error  {comparison.sequence_error():6.2f}%")
    click.echo(f"token error     {comparison.token_error():6.2f}%")
    click.echo(f"lines           {len(comparison.outputs):6}")
