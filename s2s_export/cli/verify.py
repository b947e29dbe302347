"""s2s verify"""

from pathlib import Path

import click

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import FORMATS, Format
from s2s_export.cli import options
from s2s_export.errors import needs_extra
from s2s_export.text.formats import read_texts


@click.command("verify")
@click.argument("bundle", type=options.FOLDER)
@click.argument("run", type=options.FOLDER)
@options.single_option(
    "-i", "--input", "path", type=options.FILE, help="Check all these lines, not the run's sample."
)
@options.encoding
@click.option("--device", default="cpu", metavar="cpu|cuda[:N]", help="Where the bundle runs.")
@click.option("--format", "formats", type=click.Choice(FORMATS), multiple=True, default=["onnx"])
def command(
    bundle: Path, run: Path, path: Path | None, encoding: str, device: str, formats: tuple[Format, ...]
) -> None:
    """Check that a bundle gives the results of its run in PyTorch.

    It checks the ONNX graphs. TorchScript archives can run code, so they need --format torchscript.
    """
    opened = Bundle(bundle)
    opened.check_all_files()
    if "onnx" in formats and "onnx" not in opened.manifest.formats:
        raise click.UsageError(
            f"{bundle} holds only TorchScript, which can run code: pass --format torchscript if you trust it"
        )
    lines = None if path is None else read_texts(path, encoding)
    with needs_extra("train"):
        from s2s_export.export.parity import check_parity, parity_table, require_parity
        from s2s_export.model.run import Run

    results = check_parity(opened, Run.open(run), lines, device, formats)
    click.echo(parity_table(results))
    require_parity(results)
