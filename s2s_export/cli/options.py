"""Options that several commands share."""

import functools
import io
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import Field, fields
from itertools import chain
from pathlib import Path
from typing import Any

import click

from s2s_export.bundle.manifest import FORMATS
from s2s_export.runtime.options import DecodeOptions, value_type
from s2s_export.runtime.translator import Translator
from s2s_export.text.lines import read_blocks
from s2s_export.text.pairs import Pair, PairReader, usable_pairs

Command = Callable[..., Any]

_UNPLACED = {"device": "cpu", "backend": "onnx", "threads": 1}

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def single_option(*names: str, **settings: Any) -> Command:
    """For what names an input or an output. Given twice, click would drop the first without a word."""

    def only_one(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            raise click.UsageError(f"{option.opts[-1]} is given {len(values)} times, and takes only one")
        return values[0] if values else None

    return click.option(*names, **settings, multiple=True, callback=only_one)


device = click.option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Where to run.")
encoding = click.option("--encoding", default="utf-8", help="Of input that has no byte-order mark.")
formats = click.option(
    "--format", "formats", type=click.Choice(FORMATS), multiple=True, help="All unless told."
)
model = single_option(
    "-m", "--model", type=FOLDER, help="A bundle; the shipped German-to-English one if none."
)
output = single_option("-o", "--output", type=FILE, help="Write this file, not standard output.")
style = click.option("--format", "style", type=click.Choice(["text", "jsonl"]), default="text")
overwrite = click.option("--overwrite", is_flag=True, help="Replace a run or bundle. Other files in it stay.")


def _apply(options: Sequence[Command], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def run_and_bundle(command: Command) -> Command:
    out = single_option("--out", type=FOLDER, required=True, metavar="RUN", help="Where the run goes.")
    bundle = single_option("--export", "bundle", type=FOLDER, metavar="BUNDLE", help="Also export it here.")
    return _apply([out, bundle, formats, overwrite], command)


def check_formats_have_a_bundle(formats: Sequence[str], bundle: Path | None) -> None:
    if formats and bundle is None:
        raise click.UsageError("--format needs --export: it names the bundle's formats")


def _flag(option: Field[Any]) -> Command:
    name, help = option.name.replace("_", "-"), option.metadata["help"]
    if option.name == "glossary":
        return single_option("--glossary", type=FILE, help=f"{help} A file of pairs.")
    kind = value_type(option)
    flag = f"--{name}/--no-{name}" if kind is bool and option.default is not False else f"--{name}"
    special: dict[str, dict[str, Any]] = {
        "prefix": {"callback": lambda _, __, text: typed_text(text), "show_default": False},
        "banned_words": {"multiple": True, "callback": lambda _, __, words: [*map(typed_text, words)]},
        "seed": {"type": int},
        "length_penalty": {"type": float},
    }
    usual = {"default": option.default, "is_flag": kind is bool or None, "help": help}
    return click.option(flag, **usual | special.get(option.name, {}))


def _read_glossary(path: Path | None) -> list[Pair]:
    reader = PairReader(click.get_current_context().params.get("encoding", "utf-8"))
    return [] if path is None else usable_pairs(reader.glossary(path), "glossary")


def translator(
    only: Sequence[str] = (), exact: bool = False, placed: bool = True
) -> Callable[[Command], Command]:
    """Gives the command a `translator` and its decoding `options`: all of them, or `only` some.

    Unless it is `placed`, it has no --device and no --threads.
    """
    decoding = [option for option in fields(DecodeOptions) if not only or option.name in only]
    threads = click.option("--threads", type=int, help="CPU threads; one for each core if not given.")
    running = [
        *[device, threads] * placed,
        click.option("--backend", type=click.Choice(["onnx", "torchscript"]), default="onnx"),
        click.option(
            "--exact", is_flag=True, hidden=exact, help="Give PyTorch's results, in place of the fast form's."
        ),
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(model: Path | None, **values: Any) -> Any:
            if "glossary" in values:
                values["glossary"] = _read_glossary(values["glossary"])
            options = DecodeOptions(**{option.name: values.pop(option.name) for option in decoding})
            settings = {name: values.pop(name, usual) for name, usual in _UNPLACED.items()}
            opened = Translator(model, exact=values.pop("exact") or exact, **settings)
            return command(translator=opened, options=options, **values)

        return _apply([model, *map(_flag, decoding), *running], wrapper)

    return decorate


def check_style(style: str, options: DecodeOptions) -> None:
    if options.reports_attention and style != "jsonl":
        raise click.UsageError("--attention and --alignments need --format jsonl")


def pair_files(prefix: str, part: str) -> Callable[[Command], Command]:
    """--PREFIXsource, --PREFIXtarget and --PREFIXpairs. `read_pair_files` reads them."""
    options = [
        single_option(f"--{prefix}source", type=FILE, help=f"{part} sources, one a line."),
        single_option(f"--{prefix}target", type=FILE, help="Their targets, line by line."),
        single_option(f"--{prefix}pairs", type=FILE, help=f"{part} pairs: TSV, CSV, JSON, .xlsx, TMX, ..."),
    ]
    return functools.partial(_apply, options)


def pair_reader(command: Command) -> Command:
    """Gives the command a `reader` for its pair files."""

    @functools.wraps(command)
    def wrapper(encoding: str, columns: str | None, delimiter: str | None, **values: Any) -> Any:
        names: Any = None if columns is None else tuple(name.strip() for name in columns.split(","))
        reader = PairReader(encoding, names, "\t" if delimiter in ("tab", "\\t") else delimiter)
        return command(reader=reader, **values)

    layout = [
        click.option(
            "--columns", metavar="SOURCE,TARGET", help="In a file of pairs: names, or numbers from 1."
        ),
        click.option("--delimiter", help="Read files of pairs as CSV with this mark between fields."),
    ]
    return _apply([encoding, *layout], wrapper)


def read_pair_files(files: dict[str, Path | None], prefix: str, reader: PairReader) -> list[Pair] | None:
    source, target, pairs = (
        files[f"{prefix.replace('-', '_')}{name}"] for name in ("source", "target", "pairs")
    )
    if source and target and not pairs:
        return reader.parallel(source, target)
    if source or target:
        raise click.UsageError(f"give --{prefix}source with --{prefix}target, or --{prefix}pairs alone")
    return reader.table(pairs) if pairs else None


def require_pairs(files: dict[str, Path | None], reader: PairReader) -> list[Pair]:
    pairs = read_pair_files(files, "", reader)
    if pairs is None:
        raise click.UsageError("give --source with --target, or --pairs")
    return pairs


def typed_text(argument: str, encoding: str = "utf-8") -> str:
    """Bytes that the locale could not read reach Python as surrogates. They are read as a file's would be."""
    if not re.search("[\udc80-\udcff]", argument):
        return argument
    return " ".join(
        chain.from_iterable(read_blocks(io.BytesIO(os.fsencode(argument)), "the command line", encoding))
    )
