"""s2s verify"""

from pathlib import Path
from typing import Any

import click

from s2s_export import api
from s2s_export.bundle.contract import FORMATS
from s2s_export.cli import options as shared
from s2s_export.text.formats import read_texts


@click.command("verify")
@click.argument("bundle", type=shared.FOLDER)
@click.argument("run", type=shared.FOLDER)
@shared.single_option(
    "-i", "--input", "path", type=shared.FILE, help="Check these lines instead of a sample."
)
@shared.encoding
@click.option("--device", default="cpu", metavar="cpu|cuda[:N]", help="The device to run the bundle on.")
@click.option(
    "--format",
    "formats",
    type=click.Choice(FORMATS),
    multiple=True,
    default=["onnx"],
    help="Check the graphs in this format.",
)
def command(path: Path | None, encoding: str, **given: Any) -> None:
    """Check that a bundle gives the results of its run in PyTorch.

    It checks the ONNX graphs. TorchScript archives can run code, so they need --format torchscript.
    """
    report = api.verify(lines=None if path is None else read_texts(path, encoding), **given)
    click.echo(report)
    report.require()
