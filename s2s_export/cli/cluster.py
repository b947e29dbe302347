"""s2s cluster"""

import os
from pathlib import Path
from typing import Any

import click

from s2s_export.cli import options as shared
from s2s_export.cli.output import TROUBLES, report_truncated, warn
from s2s_export.runtime.translator import Translator


@click.command("cluster")
@click.argument("files", nargs=-1, required=True, type=shared.FILE)
@shared.model
@shared.single_option(
    "-o", "--output", type=shared.FOLDER, required=True, help="A new folder for the results."
)
@click.option("--column", default="source", help="The column that holds the text in Parquet files.")
@click.option("--actors", type=click.IntRange(1), help="The number of Ray actors. Default: as many as fit.")
@click.option("--gpu", is_flag=True, help="Give each actor a GPU instead of a core.")
@click.option(
    "--address",
    envvar="RAY_ADDRESS",
    default="local",
    help="The address of a running Ray cluster, auto to find one, or local to start one.",
)
@shared.encoding
@shared.decoding(without=["n_best", "attention", "alignments", "device", "threads"])
def command(model: Path | None, settings: dict[str, Any], address: str, **given: Any) -> None:
    """Translate text or Parquet FILES on Ray Data. Every node must see them, the bundle and the output."""
    translator = Translator(model, device="cpu", threads=1, **settings)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":  # keeps it on loopback, which despite the name works on Linux too
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    from s2s_export.cluster.job import translate_files

    total, marked = translate_files(translator, address=address, **given)
    report_truncated(marked["truncated"], total)
    for column, trouble in TROUBLES.items():
        if marked[column]:
            warn(f"{marked[column]} of {total} rows {trouble}; see their {column} column")
    if marked["error"]:
        warn(f"skipped {marked['error']} of {total} rows; their error column says why")
