"""s2s cluster"""

import os
from dataclasses import fields
from pathlib import Path

import click

from s2s_export.cli import options as shared
from s2s_export.cli.output import report_truncated
from s2s_export.errors import OptionError
from s2s_export.runtime.checks import check_options
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translator import Translator

_WITHOUT_A_COLUMN = ("n_best", "attention", "alignments")


@click.command("cluster")
@click.argument("files", nargs=-1, required=True, type=shared.FILE)
@shared.single_option(
    "-o", "--output", type=shared.FOLDER, required=True, help="A new folder, for Parquet files."
)
@click.option("--column", default="source", help="The text's column, in Parquet files.")
@click.option("--actors", type=click.IntRange(1), help="As many as fit, unless told.")
@click.option("--gpu", is_flag=True, help="Give each actor a GPU, not a core.")
@click.option(
    "--address",
    envvar="RAY_ADDRESS",
    default="local",
    help="A running cluster's, or auto; local starts one here.",
)
@shared.encoding
@shared.translator(
    only=[option.name for option in fields(DecodeOptions) if option.name not in _WITHOUT_A_COLUMN],
    placed=False,
)
def command(
    files: tuple[Path, ...],
    output: Path,
    column: str,
    actors: int | None,
    gpu: bool,
    address: str,
    encoding: str,
    translator: Translator,
    options: DecodeOptions,
) -> None:
    """Translate text or Parquet FILES on Ray Data. Every node must see them, the bundle and the output."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":  # keeps it on loopback, which despite the name works on Linux too
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    from s2s_export.cluster.job import join_cluster, read_files, translate_dataset, write_results
    from s2s_export.cluster.rows import check_file, count_marked

    check_options(translator.bundle, options)
    if output.exists() and any(output.iterdir()):
        raise OptionError(f"{output} is not empty: name a new folder")
    for path in files:
        check_file(path, column)
    join_cluster(address, actors, gpu)
    rows = read_files(files, column, encoding, options.keep_going)
    write_results(translate_dataset(rows, translator, options, column=column, actors=actors, gpu=gpu), output)
    total, cut, skipped = count_marked(output)
    report_truncated(cut, total)
    if skipped:
        click.echo(f"s2s: skipped {skipped} of {total} rows; their error column says why", err=True)
