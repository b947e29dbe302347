"""s2s translate"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import click
import msgspec

from s2s_export.cli import options as shared
from s2s_export.files import staged_file
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.translator import Translator
from s2s_export.text.lines import read_blocks, read_file_blocks


@click.command("translate")
@click.argument("text", nargs=-1)
@click.option("-i", "--input", "source", type=shared.FILE, help="Read this file, not standard input.")
@click.option("-o", "--output", type=shared.FILE, help="Write this file, not standard output.")
@click.option("--format", "style", type=click.Choice(["text", "jsonl"]), default="text")
@shared.encoding
@shared.translator
def command(
    text: tuple[str, ...],
    source: Path | None,
    output: Path | None,
    style: str,
    encoding: str,
    translator: Translator,
    options: DecodeOptions,
) -> None:
    """Translate each TEXT, or each line of a file or of standard input."""
    if text and source:
        raise click.UsageError("give TEXT or --input, not both")
    if options.attention and style != "jsonl":
        raise click.UsageError("--attention needs --format jsonl")
    blocks: Iterable[list[str]]
    if source:
        blocks = read_file_blocks(source, encoding)
    else:
        blocks = (
            [[*text]]
            if text
            else read_blocks(cast(BufferedIOBase, sys.stdin.buffer), "standard input", encoding)
        )
    if source and sys.stderr.isatty() and (output or not sys.stdout.isatty()):
        blocks = _with_progress(blocks)

    write = _as_json if style == "jsonl" else _as_text
    done = truncated = 0
    with staged_file(output) if output else nullcontext(sys.stdout.buffer) as stream:
        for lines in blocks:
            translations = translator.pipeline.translate(lines, options, first_number=done + 1)
            stream.write(b"".join(map(write, lines, translations)))
            stream.flush()
            done += len(lines)
            truncated += sum(translation.truncated for translation in translations)
    shared.report_truncated(truncated, done)


def _with_progress(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    from tqdm import tqdm

    with tqdm(unit=" lines", leave=False) as bar:
        for lines in blocks:
            yield lines
            bar.update(len(lines))


def _as_text(line: str, best: Translation) -> bytes:
    """The n best share a line, with tabs between them."""
    return "\t".join(translation.text for translation in (best, *best.alternatives)).encode() + b"\n"


def _as_json(line: str, best: Translation) -> bytes:
    def fields(translation: Translation) -> dict[str, Any]:
        values = {
            name: getattr(translation, name) for name in translation.__slots__ if name != "alternatives"
        }
        return {name: value for name, value in values.items() if value is not None}

    hypotheses = [fields(translation) for translation in (best, *best.alternatives)]
    return (
        msgspec.json.encode({"source": line.encode(errors="replace").decode(), "hypotheses": hypotheses})
        + b"\n"
    )
