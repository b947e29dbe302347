"""s2s export"""

from pathlib import Path

import click

from s2s_export.bundle.manifest import Format
from s2s_export.cli import options
from s2s_export.errors import needs_extra
from s2s_export.runtime.options import DEFAULT_OPTIONS


@click.command("export")
@click.argument("run", type=options.FOLDER)
@options.single_option(
    "--out", type=Path, required=True, metavar="BUNDLE", help="Where the bundle or the single file goes."
)
@options.formats
@click.option("--single-file", is_flag=True, help="Write one .onnx file with the whole search in it.")
@click.option("--beam-size", type=int, help=f"Of a single file; {DEFAULT_OPTIONS.beam_size} unless told.")
@click.option("--length-penalty", type=float, help="Of a single file; the model's own unless told.")
@options.overwrite
def command(
    run: Path,
    out: Path,
    formats: tuple[Format, ...],
    single_file: bool,
    overwrite: bool,
    **search: float | None,
) -> None:
    """Export a run as a bundle, if it passes the parity check."""
    changes = {name: value for name, value in search.items() if value is not None}
    if changes and not single_file:
        raise click.UsageError(
            "--beam-size and --length-penalty need --single-file: a bundle takes them as it runs"
        )
    if single_file and "torchscript" in formats:
        raise click.UsageError("a single file is ONNX: leave out --format torchscript")
    chosen = DEFAULT_OPTIONS.changed(changes)
    with needs_extra("train"):
        from s2s_export.export.publish import export_bundle
        from s2s_export.export.single_file import export_single_file
        from s2s_export.model.run import Run

    if single_file:
        export_single_file(Run.open(run), out, chosen, overwrite)
    else:
        export_bundle(Run.open(run), out, formats, overwrite)
