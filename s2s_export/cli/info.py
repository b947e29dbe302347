"""s2s info"""

from pathlib import Path

import click

from s2s_export.bundle.card import describe_bundle
from s2s_export.bundle.folder import Bundle
from s2s_export.cli import options


@click.command("info")
@click.argument("bundle", type=options.FOLDER, required=False)
@options.model
def command(bundle: Path | None, model: Path | None) -> None:
    """Check a bundle's files and describe it."""
    if bundle and model:
        raise click.UsageError("give BUNDLE or --model, not both")
    opened = Bundle(bundle or model)
    opened.check_all_files()
    megabytes = sum(checksum.size for checksum in opened.manifest.files.values()) / 1e6
    described = describe_bundle(opened)
    for name, value in ({"Bundle": f"{opened.folder}, {megabytes:.1f} MB"} | described).items():
        click.echo(f"{name:<12}{value}")
