"""s2s score"""

from pathlib import Path
from typing import Any

import click

from s2s_export.cli import options as shared
from s2s_export.cli.output import as_json, open_output, report_error
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.translator import Translator
from s2s_export.text.pairs import PairFiles


@click.command("score")
@shared.model
@shared.pair_files(required=True, pairs="The")
@shared.output
@shared.style
@shared.decoding(only=["length_penalty", "batch_size", "attention", "alignments", "keep_going"])
def command(
    model: Path | None,
    pairs: PairFiles,
    output: Path | None,
    style: str,
    options: DecodeOptions,
    settings: dict[str, Any],
) -> None:
    """Print the exact model's score for each pair. A higher score means a likelier target."""
    shared.check_style(style, options)
    settings["exact"] = True
    translator, read = Translator(model, **settings), pairs.read()
    with open_output(output, [pairs.path, pairs.target], translator.bundle) as stream:
        for (source, _), scored in zip(read, translator.score_stream(read, options), strict=True):
            text = b"\n" if scored.error else b"%.6f\n" % scored.score
            stream.write(as_json(source, scored) if style == "jsonl" else text)
            report_error(scored)
        stream.flush()
