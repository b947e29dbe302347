"""s2s plot"""

from dataclasses import replace
from pathlib import Path

import click

from s2s_export.cli import options as shared
from s2s_export.cli.output import report_truncated
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translator import Translator


@click.command("plot")
@click.argument("text")
@shared.single_option(
    "-o", "--output", type=shared.FILE, default=["attention.png"], help="A .png, .svg or .pdf file."
)
@shared.translator()
def command(text: str, output: Path, translator: Translator, options: DecodeOptions) -> None:
    """Translate TEXT and draw its attention."""
    from s2s_export.runtime.attention_plot import draw_attention

    translation = translator.translate(shared.typed_text(text), replace(options, attention=True))
    if missing := draw_attention(translation, output):
        click.echo(
            f"s2s: no installed font has {missing}; install one that does, such as Noto Sans CJK", err=True
        )
    report_truncated(translation.truncated, 1)
    click.echo(translation.text.encode())
