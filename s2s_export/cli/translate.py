"""s2s translate"""

import sys
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import IO, cast

import click
from click.core import ParameterSource

from s2s_export.cli import options as shared
from s2s_export.cli.output import as_json, open_output, report_errors, report_truncated
from s2s_export.runtime.checks import check_options, check_streaming
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.translator import Translator
from s2s_export.runtime.writing import settled_start
from s2s_export.text.formats import read_text_blocks
from s2s_export.text.lines import read_blocks


@click.command("translate")
@click.argument("text", nargs=-1)
@shared.single_option("-i", "--input", "source", type=shared.FILE, help="Read this file, not standard input.")
@shared.output
@shared.style
@click.option("--stream-tokens", is_flag=True, help="Decode greedily, and print text as it is produced.")
@shared.encoding
@shared.translator()
def command(
    text: tuple[str, ...],
    source: Path | None,
    output: Path | None,
    style: str,
    stream_tokens: bool,
    encoding: str,
    translator: Translator,
    options: DecodeOptions,
) -> None:
    """Translate each TEXT, or each line of a file or of standard input."""
    if text and source:
        raise click.UsageError("give TEXT or --input, not both")
    shared.check_style(style, options)
    if stream_tokens:
        if click.get_current_context().get_parameter_source("beam_size") is ParameterSource.DEFAULT:
            options = options.changed({"beam_size": 1})
        check_streaming(translator.bundle, options)
    check_options(translator.bundle, options)
    stdin = None if text or source else sys.stdin.buffer
    blocks: Iterable[Iterable[str]] = [[shared.typed_text(argument, encoding) for argument in text]]
    if source:
        blocks = read_text_blocks(source, encoding, options.keep_going)
        if source.is_file():  # nobody waits on its first lines, so a window may span its blocks
            blocks = [chain.from_iterable(blocks)]
    elif stdin:
        blocks = read_blocks(cast(BufferedIOBase, stdin), "standard input", encoding, options.keep_going)
    windows: Iterable[list[str]] = (
        window for block in blocks for _, window in translator.windows(iter(block), options, len)
    )
    if source and sys.stderr.isatty() and (output or not sys.stdout.isatty()):
        windows = _with_progress(windows)

    write = as_json if style == "jsonl" else _as_text
    done = truncated = 0
    with open_output(
        output, [source, stdin, click.get_current_context().params["glossary"]], translator.bundle
    ) as stream:
        for lines in windows:
            if stream_tokens:
                translations = [
                    _print_growing(
                        line, translator.pipeline.stream_tokens(line, options, number), style, stream
                    )
                    for number, line in enumerate(lines, done + 1)
                ]
            else:
                translations = translator.pipeline.translate(lines, options, first_number=done + 1)
                stream.write(b"".join(map(write, lines, translations, strict=True)))
                stream.flush()
            report_errors(translations)
            done += len(lines)
            truncated += sum(translation.truncated for translation in translations)
    report_truncated(truncated, done)


def _print_growing(line: str, growing: Iterator[Translation], style: str, stream: IO[bytes]) -> Translation:
    """As JSON, an object after each token. As text, all but the last word, which may yet change."""
    printed = 0
    for translation in growing:
        settled = settled_start(translation.text)[printed:]
        stream.write(as_json(line, translation) if style == "jsonl" else settled.encode())
        stream.flush()
        printed += len(settled)
    if style != "jsonl":
        stream.write(translation.text[printed:].encode() + b"\n")
        stream.flush()
    return translation


def _with_progress(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    from tqdm import tqdm

    with tqdm(unit=" lines", leave=False) as bar:
        for lines in blocks:
            yield lines
            bar.update(len(lines))


def _as_text(line: str, best: Translation) -> bytes:
    """The n best share a line, with tabs between them."""
    return "\t".join(translation.text for translation in (best, *best.alternatives)).encode() + b"\n"
