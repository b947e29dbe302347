"""The s2s command. A subcommand is imported only when it runs, so that translate starts quickly."""

import importlib
import io
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import cast

import click

from s2s_export.cli.output import is_first_process, warn
from s2s_export.errors import S2SError

_COMMANDS = [
    "train",
    "export",
    "verify",
    "translate",
    "score",
    "evaluate",
    "cluster",
    "plot",
    "info",
    "import",
]
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"s2s_export.cli.{'import_' if cmd_name == 'import' else cmd_name}")
        return cast(click.Command, module.command)


@click.group(
    "s2s", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="s2s-export")
def s2s() -> None:
    """Train a small attention LSTM or GRU, export it, and translate with it."""


def run(arguments: list[str] | None = None) -> int:
    """Returns the exit status. Any error that a user can cause is reported in one line."""
    try:
        return s2s.main(arguments, prog_name="s2s", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        return _fail(error.format_message(), error.exit_code)
    except S2SError as error:
        return _fail(str(error), 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except click.Abort:
        return _INTERRUPTED


def _fail(message: str, status: int) -> int:
    warn(" ".join(message.splitlines()))
    return status


def main() -> None:
    # Under PYTHONUNBUFFERED a write may take only part of its bytes, as on a full disk, and raise nothing.
    if isinstance(sys.stdout, io.TextIOWrapper) and isinstance(sys.stdout.buffer, io.RawIOBase):
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    for package in ("s2s_export", "s2s_training"):
        logging.getLogger(package).setLevel(logging.INFO if is_first_process() else logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished files are cleared away
    try:
        status = run()
    except SystemExit as request:  # as click answers a closed pipe
        status = int(bool(request.code))
    if status:
        # A plain exit would wait for batches still being decoded, and try a failed write again.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
