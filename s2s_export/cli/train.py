"""s2s train"""

import shlex
import tomllib
from pathlib import Path
from typing import Any

import click

from s2s_export import api
from s2s_export.bundle.contract import Format
from s2s_export.cli import options as shared
from s2s_export.cli.output import is_first_process
from s2s_export.errors import OptionError


@click.command("train")
@shared.pair_files(pairs="Training", valid="Validation", test="Test")
@shared.single_option(
    "--dataset", metavar="multi30k|numbers", help="Train on a built-in dataset instead of files."
)
@shared.single_option(
    "--recipe", metavar="NAME|FILE", help="A recipe, such as default or g2p, or a TOML file."
)
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a recipe key, as in training.epochs=5.",
)
@shared.single_option("--init", type=shared.FOLDER, metavar="RUN", help="Fine-tune this run's model.")
@shared.device
@shared.run_out
@shared.export_to
@shared.formats
@shared.overwrite
def command(changes: tuple[str, ...], bundle: Path | None, formats: tuple[Format, ...], **given: Any) -> None:
    """Train a model. Repeat the same command to resume a stopped training."""
    if (given["pairs"] is None) == (given["dataset"] is None):
        raise click.UsageError("give one of --source with --target, --pairs or --dataset")
    shared.check_export(bundle, formats, given["overwrite"], given["out"])
    run = api.train(settings=dict(map(_parse_setting, changes)), command=_command_for_card(), **given)
    if bundle is not None and is_first_process():
        api.export(run, out=bundle, formats=formats, overwrite=given["overwrite"])


def _parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise OptionError(f"--set takes KEY=VALUE, such as training.epochs=5, not {setting!r}")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text  # it is a bare word, because the shell has removed its quotes


def _command_for_card() -> str:
    """Names files without their folders, which a bundle should not reveal."""
    context, words = click.get_current_context(), ["s2s", "train"]
    for option in context.command.params:
        given = context.params.get(name := str(option.name))
        if given and given != option.default and name not in ("out", "bundle", "formats", "overwrite"):
            for it in given if isinstance(given, tuple) else [given]:
                words += [option.opts[0], Path(it).name if isinstance(it, Path) or name == "recipe" else it]
    return shlex.join([*words, "--out", "RUN"])
