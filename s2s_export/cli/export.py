"""s2s export"""

from pathlib import Path
from typing import Any

import click

from s2s_export import api
from s2s_export.bundle.contract import Format
from s2s_export.cli import options as shared
from s2s_export.runtime.options import DEFAULT_OPTIONS


@click.command("export")
@click.argument("run", type=shared.FOLDER)
@shared.single_option(
    "--out", type=Path, required=True, metavar="BUNDLE", help="The folder or file to write."
)
@shared.formats
@click.option(
    "--low-rank", is_flag=True, help="Factorize large int8 weights: faster, but further from exact."
)
@click.option("--single-file", is_flag=True, help="Write one .onnx file with the whole search in it.")
@click.option("--beam-size", type=int, help=f"Only with --single-file. Default: {DEFAULT_OPTIONS.beam_size}.")
@click.option("--length-penalty", type=float, help="Only with --single-file. Default: the model's own.")
@shared.overwrite
def command(formats: tuple[Format, ...], low_rank: bool, single_file: bool, **given: Any) -> None:
    """Export a run as a bundle, if it passes the parity check."""
    given = {name: value for name, value in given.items() if value is not None}
    if single_file:
        if low_rank or "torchscript" in formats:
            raise click.UsageError(
                "a single file is exact ONNX: leave out --format torchscript and --low-rank"
            )
        api.export_single_file(**given)
    elif given.keys() & {"beam_size", "length_penalty"}:
        raise click.UsageError("--beam-size and --length-penalty need --single-file: a bundle fixes neither")
    else:
        api.export(formats=formats, config=api.ExportConfig(low_rank=low_rank), **given)
