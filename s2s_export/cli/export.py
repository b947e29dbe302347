"""s2s export"""

from pathlib import Path

import click

from s2s_export.bundle.manifest import FORMATS, Format
from s2s_export.cli import options
from s2s_export.errors import needs_extra


@click.command("export")
@click.argument("run", type=options.FOLDER)
@click.option("--out", type=options.FOLDER, required=True, metavar="BUNDLE", help="Where the bundle goes.")
@options.formats
@options.overwrite
def command(run: Path, out: Path, formats: tuple[Format, ...], overwrite: bool) -> None:
    """Export a run as a bundle, if it passes the parity check."""
    with needs_extra("train"):
        from s2s_export.export.publish import export_bundle
        from s2s_export.model.run import Run

    export_bundle(Run.open(run), out, formats or FORMATS, overwrite)
