"""s2s import"""

from pathlib import Path

import click

from s2s_export.bundle.folder import Bundle
from s2s_export.cli import options
from s2s_export.errors import needs_extra
from s2s_export.text.pairs import PairReader, group_references, usable_pairs


@click.command("import")
@click.argument("bundle", type=options.FOLDER)
@options.pair_files("valid-", "Validation")
@options.pair_reader
@click.option("--out", type=options.FOLDER, required=True, metavar="RUN", help="Where the run goes.")
@options.overwrite
def command(bundle: Path, reader: PairReader, out: Path, overwrite: bool, **files: Path | None) -> None:
    """Rebuild a run from a bundle. With validation pairs, its export gets the fast form too."""
    opened = Bundle(bundle)
    valid = options.read_pair_files(files, "valid-", reader)
    with needs_extra("train"):
        from s2s_export.importers.bundle import rebuild_run

    rebuild_run(
        opened, out, {} if valid is None else group_references(usable_pairs(valid, "validation")), overwrite
    )
