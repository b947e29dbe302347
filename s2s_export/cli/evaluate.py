"""s2s evaluate"""

from pathlib import Path

import click

from s2s_export.cli import options as shared
from s2s_export.cli.output import report_errors, report_truncated
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.reading import read_sources
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.translator import Translator
from s2s_export.text.pairs import Pair, PairReader, group_references, usable_pairs


@click.command("evaluate")
@shared.pair_files("", "Test")
@shared.pair_reader
@shared.translator()
def command(reader: PairReader, translator: Translator, options: DecodeOptions, **files: Path | None) -> None:
    """Score a bundle: BLEU, chrF and error rates. Several targets of one source are its references."""
    from s2s_export.runtime.evaluation import compare

    pairs = shared.require_pairs(files, reader)
    references = group_references(usable_pairs(_within_limits(pairs, translator, options), "test"))
    comparison = compare(translator.pipeline, references, options)
    report_truncated(comparison.truncated, len(comparison.outputs))
    bleu, signature = comparison.bleu()
    click.echo(f"BLEU            {bleu:6.2f}  {signature}")
    click.echo(f"chrF            {comparison.chrf():6.2f}")
    click.echo(f"sequence error  {comparison.sequence_error():6.2f}%")
    click.echo(f"token error     {comparison.token_error():6.2f}%")
    click.echo(f"lines           {len(comparison.outputs):6}")


def _within_limits(pairs: list[Pair], translator: Translator, options: DecodeOptions) -> list[Pair]:
    """Looks before repeated sources are merged, while a line still has its number."""
    faults = read_sources(translator.bundle, [source for source, _ in pairs], options, 1, 1).faults
    report_errors(Translation("", error=fault) for fault in faults.values())
    return [pair for line, pair in enumerate(pairs) if line not in faults]
