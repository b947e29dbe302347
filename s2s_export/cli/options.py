"""Options that several commands share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from s2s_export.bundle.manifest import FORMATS
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translator import Translator
from s2s_export.text.pairs import Pair, read_parallel, read_tab_separated

Command = Callable[..., Any]

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

device = click.option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Where to run.")
encoding = click.option("--encoding", default="utf-8", help="Of input that has no byte-order mark.")
formats = click.option(
    "--format", "formats", type=click.Choice(FORMATS), multiple=True, help="All unless told."
)
model = click.option(
    "-m", "--model", type=FOLDER, help="A bundle; the shipped German-to-English one if none."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing run or bundle.")


def _apply(options: Sequence[Command], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def translator(command: Command) -> Command:
    """Gives the command a `translator` and its decoding `options`."""

    @functools.wraps(command)
    def wrapper(model: Path | None, **values: Any) -> Any:
        options = DecodeOptions(**{option.name: values.pop(option.name) for option in fields(DecodeOptions)})
        settings = {name: values.pop(name) for name in ("device", "exact", "backend", "threads")}
        return command(translator=Translator(model, **settings), options=options, **values)

    decoding = [
        click.option(
            f"--{option.name.replace('_', '-')}",
            default=option.default,
            is_flag=option.type is bool or None,
            help=option.metadata["help"],
        )
        for option in fields(DecodeOptions)
    ]
    running = [
        click.option("--exact", is_flag=True, help="Give PyTorch's results, in place of the fast form's."),
        device,
        click.option("--backend", type=click.Choice(["onnx", "torchscript"]), default="onnx"),
        click.option("--threads", type=int, help="CPU threads; one for each core if not given."),
    ]
    return _apply([model, *decoding, *running], wrapper)


def pair_files(prefix: str, part: str) -> Callable[[Command], Command]:
    """--PREFIXsource, --PREFIXtarget and --PREFIXpairs. `read_pair_files` reads them."""
    options = [
        click.option(f"--{prefix}source", type=FILE, help=f"{part} sources, one a line."),
        click.option(f"--{prefix}target", type=FILE, help="Their targets, line by line."),
        click.option(f"--{prefix}pairs", type=FILE, help=f"{part} pairs: a source, a tab and a target."),
    ]
    return functools.partial(_apply, options)


def read_pair_files(files: dict[str, Path | None], prefix: str, encoding: str) -> list[Pair] | None:
    source, target, pairs = (
        files[f"{prefix.replace('-', '_')}{name}"] for name in ("source", "target", "pairs")
    )
    if source and target and not pairs:
        return read_parallel(source, target, encoding)
    if source or target:
        raise click.UsageError(f"give --{prefix}source with --{prefix}target, or --{prefix}pairs alone")
    return read_tab_separated(pairs, encoding) if pairs else None


def report_truncated(count: int, total: int) -> None:
    if count:
        click.echo(
            f"s2s: {count:d} of {total} outputs were cut at their length cap; see --max-length", err=True
        )
