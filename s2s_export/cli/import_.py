"""s2s import"""

from pathlib import Path
from typing import Any, get_args

import click

from s2s_export import api
from s2s_export.bundle.contract import Format
from s2s_export.bundle.spec import Metric
from s2s_export.cli import options as shared

_TOKENIZERS = "FILE|spacy:LANGUAGE|whitespace|characters"


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@shared.single_option(
    "--source-vocab",
    type=shared.FILE,
    help="For a checkpoint without a source vocabulary: one token on each line, in id order.",
)
@shared.single_option(
    "--target-vocab",
    type=shared.FILE,
    help="For a checkpoint without a target vocabulary: one token on each line, in id order.",
)
@shared.single_option(
    "--source-tokenizer",
    metavar=_TOKENIZERS,
    help="How to split this side into tokens. FILE is a SentencePiece model or BPE codes.",
)
@shared.single_option(
    "--target-tokenizer",
    metavar=_TOKENIZERS,
    help="How to split this side into tokens. FILE is a SentencePiece model or BPE codes.",
)
@click.option(
    "--metric",
    type=click.Choice(get_args(Metric)),
    help="What export judges quality by. Use sequence_error for pronunciations.",
)
@shared.pair_files(pairs="Training", valid="Validation")
@shared.run_out
@shared.export_to
@shared.formats
@shared.overwrite
def command(bundle: Path | None, formats: tuple[Format, ...], **given: Any) -> None:
    """Make a run from a JoeyNMT folder, an OpenNMT-py checkpoint, the LSTM tutorial's weights, or a bundle.

    Give training and validation pairs too, so that export can quantize the model.
    """
    shared.check_export(bundle, formats, given["overwrite"], given["out"], given["path"])
    run = api.import_model(**given)
    if bundle is not None:
        api.export(run, out=bundle, formats=formats, overwrite=given["overwrite"])
