"""s2s import"""

import logging
from pathlib import Path
from typing import Any, get_args

import click

from s2s_export.bundle.manifest import BUNDLE_FORMAT, Format
from s2s_export.bundle.spec import Metric
from s2s_export.cli import options
from s2s_export.errors import needs_extra
from s2s_export.text.pairs import PairReader

log = logging.getLogger(__name__)

_TOKENIZERS = "FILE|spacy:LANGUAGE|whitespace|characters"


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@options.single_option(
    "--source-vocab", type=options.FILE, help="For a bare state dict: one token a line, in id order."
)
@options.single_option("--target-vocab", type=options.FILE, help="The same for the target.")
@options.single_option(
    "--source-tokenizer", metavar=_TOKENIZERS, help="FILE is a SentencePiece model or BPE codes."
)
@options.single_option("--target-tokenizer", metavar=_TOKENIZERS, help="The same for the target.")
@click.option("--metric", type=click.Choice(get_args(Metric)), help="sequence_error suits pronunciations.")
@options.pair_files("", "Training")
@options.pair_files("valid-", "Validation")
@options.pair_reader
@options.run_and_bundle
def command(
    path: Path,
    metric: Metric | None,
    reader: PairReader,
    out: Path,
    bundle: Path | None,
    formats: tuple[Format, ...],
    overwrite: bool,
    **given: Any,
) -> None:
    """Make a run of a JoeyNMT folder, an OpenNMT-py checkpoint, the LSTM tutorial's state dict, or a bundle.

    With training and validation pairs, its export gets the fast form.
    """
    options.check_formats_have_a_bundle(formats, bundle)
    pairs, valid = (options.read_pair_files(given, prefix, reader) for prefix in ("", "valid-"))
    with needs_extra("train"):
        from s2s_export.importers.formats import import_run
        from s2s_export.importers.sides import Told
        from s2s_export.model.run import RUN_FORMAT, Run
        from s2s_training.prepare import add_data

    RUN_FORMAT.check_free(out, overwrite, keeping=path)
    if bundle is not None:
        for kept in (out, path):
            BUNDLE_FORMAT.check_free(bundle, overwrite, keeping=kept)
    source, target = (Told(it, given[f"{it}_vocab"], given[f"{it}_tokenizer"]) for it in ("source", "target"))
    with RUN_FORMAT.staged(out) as staging:
        import_run(path, staging, source, target, metric)
        add_data(Run.open(staging), pairs, valid)
        RUN_FORMAT.check_free(out, overwrite)  # it may have been taken meanwhile
    log.info("Wrote %s.", out)
    if bundle is not None:
        from s2s_export.export.publish import export_bundle

        export_bundle(Run.open(out), bundle, formats, overwrite)
