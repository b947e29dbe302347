"""s2s plot"""

from pathlib import Path
from typing import Any

import click

from s2s_export.cli import options as shared
from s2s_export.cli.output import report_truncated, warn
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translator import Translator


@click.command("plot")
@click.argument("text")
@shared.model
@shared.single_option(
    "-o", "--output", type=shared.FILE, default=["attention.png"], help="A PNG, SVG or PDF."
)
@shared.decoding()
def command(
    text: str, model: Path | None, output: Path, options: DecodeOptions, settings: dict[str, Any]
) -> None:
    """Translate TEXT and draw its attention."""
    from s2s_export.evaluation.plots import draw_attention

    translation = Translator(model, **settings).translate(shared.typed_text(text), options, attention=True)
    if missing := draw_attention(translation, output):
        warn(f"no installed font has {missing}; install one that does, such as Noto Sans CJK")
    report_truncated(translation.truncated, 1)
    click.echo(translation.text.encode())
