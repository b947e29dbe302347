"""s2s score"""

from pathlib import Path

import click

from s2s_export.cli import options as shared
from s2s_export.cli.output import as_json, open_output, report_errors
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translation import Translation
from s2s_export.runtime.translator import Translator
from s2s_export.text.pairs import PairReader


@click.command("score")
@shared.pair_files("", "The")
@shared.output
@shared.style
@shared.pair_reader
@shared.translator(only=["length_penalty", "batch_size", "attention", "alignments", "keep_going"], exact=True)
def command(
    output: Path | None,
    style: str,
    reader: PairReader,
    translator: Translator,
    options: DecodeOptions,
    **files: Path | None,
) -> None:
    """Print the model's score of each pair: the higher, the likelier the target."""
    shared.check_style(style, options)
    pairs, write = shared.require_pairs(files, reader), as_json if style == "jsonl" else _as_text
    with open_output(output, files.values(), translator.bundle) as stream:
        for number, window in translator.windows(iter(pairs), options, lambda pair: max(map(len, pair))):
            sources, targets = zip(*window, strict=True)
            scored = translator.pipeline.score(sources, targets, options, number)
            stream.write(b"".join(map(write, sources, scored, strict=True)))
            report_errors(scored)
        stream.flush()


def _as_text(source: str, scored: Translation) -> bytes:
    return b"\n" if scored.error else b"%.6f\n" % scored.score
