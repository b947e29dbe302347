"""s2s evaluate"""

from typing import Any

import click
import msgspec

from s2s_export import api
from s2s_export.cli import options as shared
from s2s_export.cli.output import report_truncated


@click.command("evaluate")
@shared.single_option("-m", "--model", type=shared.FOLDER, help="A run or bundle. Default: the shipped one.")
@shared.single_option(
    "--baseline", type=shared.FOLDER, help="Compare with this run or bundle, in a paired test."
)
@shared.pair_files(required=True, pairs="Test")
@click.option("--worst", type=click.IntRange(0), default=0, help="Also print this many lines of lowest chrF.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json"]),
    default="text",
    help="json also gives each line's result.",
)
@shared.decoding()
def command(worst: int, style: str, settings: dict[str, Any], **given: Any) -> None:
    """Print a model's BLEU, chrF and error rates. If a source has several targets, all are references."""
    if worst and style == "json":
        raise click.UsageError("--worst needs --format text: JSON has every line's result")
    report = api.evaluate(**given, **settings)
    report_truncated(sum(line.truncated for line in report.lines), len(report.lines))
    click.echo(msgspec.json.encode(report) if style == "json" else report)
    for line in report.worst(worst):
        texts = [
            ("source", line.source),
            ("output", line.output),
            *(("reference", it) for it in line.references),
        ]
        click.echo(f"\nline {line.line}, chrF {line.chrf:.2f}")
        click.echo("\n".join(f"  {name:<11}{' '.join(text.split())}" for name, text in texts))
