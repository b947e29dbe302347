"""Options that several commands share. Each group of options reaches its command as one argument."""

import functools
import io
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import Field, fields
from itertools import chain
from pathlib import Path
from typing import Any, cast

import click

from s2s_export.bundle.contract import FORMATS
from s2s_export.bundle.manifest import BUNDLE_FORMAT
from s2s_export.errors import needs_extra
from s2s_export.runtime.options import DecodeOptions, value_type
from s2s_export.text.lines import read_blocks
from s2s_export.text.pairs import PairFiles, read_glossary, usable_pairs

Command = Callable[..., Any]

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def single_option(*names: str, **settings: Any) -> Command:
    """Declares an input or an output. If one were given twice, click would silently drop the first."""

    def only_one(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            raise click.UsageError(f"{option.opts[-1]} is given {len(values)} times, and takes only one")
        return values[0] if values else None

    return click.option(*names, **settings, multiple=True, callback=only_one)


device = click.option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="The device to run on.")
encoding = click.option(
    "--encoding", default="utf-8", help="The encoding of input without a byte-order mark."
)
formats = click.option(
    "--format",
    "formats",
    type=click.Choice(FORMATS),
    multiple=True,
    help="Write graphs in this format. Default: both.",
)
model = single_option("-m", "--model", type=FOLDER, help="A bundle. Default: the German-to-English one.")
output = single_option("-o", "--output", type=FILE, help="Write this file instead of standard output.")
style = click.option(
    "--format",
    "style",
    type=click.Choice(["text", "jsonl"]),
    default="text",
    help="jsonl prints every field of a result.",
)
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace a run or bundle. Files that s2s did not write are kept."
)
run_out = single_option("--out", type=FOLDER, required=True, metavar="RUN", help="The folder for the run.")
export_to = single_option(
    "--export", "bundle", type=FOLDER, metavar="BUNDLE", help="Also export the run here."
)


def _apply(options: Sequence[Command], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def _flag(option: Field[Any]) -> Command:
    name, help = option.name.replace("_", "-"), option.metadata["help"]
    if option.name == "glossary":
        return single_option("--glossary", type=FILE, help=f"{help} The file holds pairs of terms.")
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


_SETTINGS = {
    "device": device,
    "threads": click.option("--threads", type=int, help="CPU threads. Default: one for each core."),
    "backend": click.option(
        "--backend", type=click.Choice(FORMATS), default="onnx", help="The format of the graphs to run."
    ),
    "exact": click.option(
        "--exact", is_flag=True, help="Run in fp32, which gives the same tokens as PyTorch."
    ),
}


def decoding(only: Sequence[str] = (), without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Gives the command its DecodeOptions as `options`, and the keywords of a Translator as `settings`."""
    chosen = [it for it in fields(DecodeOptions) if (it.name in only or not only) and it.name not in without]
    settings = {name: option for name, option in _SETTINGS.items() if name not in without}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> Any:
            given = {option.name: values.pop(option.name) for option in chosen}
            if path := given.pop("glossary", None):
                text_encoding = click.get_current_context().params.get("encoding", "utf-8")
                given["glossary"] = usable_pairs(read_glossary(path, text_encoding), "glossary")
            opening = {name: values.pop(name) for name in settings}
            return command(options=DecodeOptions(**given), settings=opening, **values)

        return _apply([*map(_flag, chosen), *settings.values()], wrapper)

    return decorate


def pair_files(required: bool = False, **parts: str) -> Callable[[Command], Command]:
    """For each name in `parts`, gives the command a PairFiles or None. `pairs` has no prefix on its flags."""
    prefixes = {name: "" if name == "pairs" else f"{name}-" for name in parts}
    options = [
        single_option(f"--{prefix}{kind}", f"{name}_{kind}", type=FILE, help=help.format(parts[name]))
        for name, prefix in prefixes.items()
        for kind, help in [
            ("source", "{} sources, one on each line."),
            ("target", "{} targets, in the same order."),
            ("pairs", "{} pairs in one file: TSV, CSV, JSON, .xlsx, TMX and others."),
        ]
    ]
    layout = [
        click.option(
            "--columns",
            metavar="SOURCE,TARGET",
            help="The columns to read, by name or by number counted from 1.",
        ),
        click.option("--delimiter", help="Read files of pairs as CSV with this character between fields."),
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(encoding: str, columns: str | None, delimiter: str | None, **values: Any) -> Any:
            delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
            for name, prefix in prefixes.items():
                source, target, table = (values.pop(f"{name}_{it}") for it in ("source", "target", "pairs"))
                path = source or table
                if bool(source) != bool(target) or (source and table) or (required and not path):
                    raise click.UsageError(
                        f"give --{prefix}source with --{prefix}target, or --{prefix}pairs alone"
                    )
                values[name] = path and PairFiles(path, target, encoding, columns, delimiter)
            return command(**values)

        return _apply([*options, encoding, *layout], wrapper)

    return decorate


def check_style(style: str, options: DecodeOptions) -> None:
    if options.reports_attention and style != "jsonl":
        raise click.UsageError("--attention and --alignments need --format jsonl")


def check_export(bundle: Path | None, formats: Sequence[str], overwrite: bool, *kept: Path) -> None:
    """Refuses an --export that would fail, before the long work that comes first."""
    if formats and bundle is None:
        raise click.UsageError("--format needs --export: it names the bundle's formats")
    for folder in kept if bundle else ():
        BUNDLE_FORMAT.check_free(cast(Path, bundle), overwrite, keeping=folder)
    if "torchscript" in formats:
        with needs_extra("train"):
            from s2s_export.runtime.backends import torchscript
        torchscript.require()


def typed_text(argument: str, encoding: str = "utf-8") -> str:
    """Decodes an argument as a file would be, if the locale could not: Python then gives surrogates."""
    if not re.search("[\udc80-\udcff]", argument):
        return argument
    blocks = read_blocks(io.BytesIO(os.fsencode(argument)), "the command line", encoding)
    return " ".join(chain.from_iterable(blocks))
