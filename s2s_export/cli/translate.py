"""s2s translate"""

import sys
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from itertools import chain, tee
from pathlib import Path
from typing import IO, Any, cast

import click

from s2s_export.cli import options as shared
from s2s_export.cli.output import Tally, as_json, open_output
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.processing.postprocessing import settled_start
from s2s_export.runtime.processing.preprocessing import check_options
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.translator import Translator
from s2s_export.text.formats import read_text_blocks
from s2s_export.text.lines import read_blocks


@click.command("translate")
@click.argument("text", nargs=-1)
@shared.model
@shared.single_option(
    "-i", "--input", "source", type=shared.FILE, help="Read this instead of standard input."
)
@shared.output
@shared.style
@click.option("--stream-tokens", is_flag=True, help="Decode greedily, and print text as it is produced.")
@shared.encoding
@shared.decoding()
def command(
    text: tuple[str, ...],
    model: Path | None,
    source: Path | None,
    output: Path | None,
    style: str,
    stream_tokens: bool,
    encoding: str,
    options: DecodeOptions,
    settings: dict[str, Any],
) -> None:
    """Translate each TEXT, or each line of a file or of standard input."""
    if text and source:
        raise click.UsageError("give TEXT or --input, not both")
    shared.check_style(style, options)
    context, translator = click.get_current_context(), Translator(model, **settings)
    if stream_tokens and context.get_parameter_source("beam_size") is click.core.ParameterSource.DEFAULT:
        options = options.changed({"beam_size": 1})
    check_options(translator.bundle, options, stream_tokens)
    stdin = None if text or source else cast(BufferedIOBase, sys.stdin.buffer)
    # Each block is answered before the next is read, so that a pipe gets its answers at once.
    blocks: Iterable[Iterable[str]] = [[shared.typed_text(argument, encoding) for argument in text]]
    if source:
        blocks = read_text_blocks(source, encoding, options.keep_going)
        blocks = [chain.from_iterable(blocks)] if source.is_file() else blocks
    elif stdin:
        blocks = read_blocks(stdin, "standard input", encoding, options.keep_going)

    done, tally = 0, Tally()
    with open_output(output, [source, stdin, context.params["glossary"]], translator.bundle) as stream:
        for block in blocks:
            lines, sources = (block, []) if stream_tokens else tee(block)
            results = translator.translate_stream(sources, options, first_line=done + 1)
            if source and sys.stderr.isatty() and (output or not sys.stdout.isatty()):
                from tqdm import tqdm

                lines = tqdm(lines, unit=" lines", initial=done, leave=False)
            for line in lines:
                done += 1
                if stream_tokens:
                    growing = translator.stream_tokens(line, options, first_line=done)
                    best = _write_growing(line, growing, style, stream)
                else:
                    best = next(results)
                    stream.write(as_json(line, best) if style == "jsonl" else _as_text(best))
                tally.add(best)
            stream.flush()
    tally.report()


def _write_growing(line: str, growing: Iterator[Translation], style: str, stream: IO[bytes]) -> Translation:
    """Writes a JSON object after each token, or else all text but the last word, which may still change."""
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


def _as_text(best: Translation) -> bytes:
    return "\t".join(translation.text for translation in (best, *best.alternatives)).encode() + b"\n"
