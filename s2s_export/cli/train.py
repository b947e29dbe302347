"""s2s train"""

import shlex
from pathlib import Path

import click
import msgspec

from s2s_export.bundle.manifest import BUNDLE_FORMAT, Format
from s2s_export.bundle.spec import Provenance
from s2s_export.cli import options
from s2s_export.errors import needs_extra
from s2s_export.text.pairs import PairReader


@click.command("train")
@options.pair_files("", "Training")
@options.single_option("--dataset", metavar="multi30k|numbers", help="A known corpus, in place of files.")
@options.pair_files("valid-", "Validation")
@options.pair_files("test-", "Test")
@options.pair_reader
@options.single_option(
    "--recipe", metavar="NAME|FILE", help="default, g2p, classic-lstm, classic-gru, ... or a TOML file."
)
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Such as training.epochs=5.")
@options.single_option("--init", type=options.FOLDER, metavar="RUN", help="Fine-tune this run's model.")
@options.device
@options.run_and_bundle
def command(
    dataset: str | None,
    reader: PairReader,
    recipe: str | None,
    settings: tuple[str, ...],
    init: Path | None,
    device: str,
    out: Path,
    bundle: Path | None,
    formats: tuple[Format, ...],
    overwrite: bool,
    **files: Path | None,
) -> None:
    """Train a model. The same command again resumes a training that was stopped."""
    options.check_formats_have_a_bundle(formats, bundle)
    pairs, valid, test = (
        options.read_pair_files(files, prefix, reader) for prefix in ("", "valid-", "test-")
    )
    if (pairs is None) == (dataset is None):
        raise click.UsageError("give one of --source with --target, --pairs or --dataset")
    if bundle is not None:
        BUNDLE_FORMAT.check_free(bundle, overwrite, keeping=out)
    with needs_extra("train"):
        from s2s_export.export.publish import export_bundle
        from s2s_export.model.run import Run
        from s2s_export.runtime import torchscript
        from s2s_training.cluster import join_cluster
        from s2s_training.corpus import Corpus
        from s2s_training.datasets import find_dataset
        from s2s_training.recipe import load_recipe
        from s2s_training.train import train

    if "torchscript" in formats:
        torchscript.require()  # before the training, not after it
    known = None if dataset is None else find_dataset(dataset)
    parent = None if init is None else Run.open(init)
    name = recipe or ("fine-tune" if parent else known.recipe if known else "default")
    chosen = load_recipe(name, settings, parent.spec if parent else None)
    names = [path.name for key in ("source", "target", "pairs") if (path := files[key])]
    corpus = known.load() if known else Corpus(pairs or [], provenance=Provenance(data=" and ".join(names)))
    corpus = Corpus(
        corpus.train,
        corpus.valid if valid is None else valid,
        corpus.test if test is None else test,
        msgspec.structs.replace(corpus.provenance, command=_command_for_card()),
        corpus.language,
    )
    with join_cluster(device) as cluster:
        train(chosen, corpus, out, cluster, overwrite, parent)
    if bundle is not None and cluster.leads:
        export_bundle(Run.open(out), bundle, formats, overwrite)


def _command_for_card() -> str:
    """Files go by their last name only: a bundle travels, and should not tell where they were."""
    context = click.get_current_context()
    words = ["s2s", "train"]
    for option in context.command.params:
        name = str(option.name)
        if (
            name not in ("out", "bundle", "formats", "overwrite")
            and (given := context.params.get(name)) != option.default
        ):
            for value in given if isinstance(given, tuple) else [given] if given else []:
                words += [
                    option.opts[0],
                    Path(value).name if isinstance(value, Path) or name == "recipe" else value,
                ]
    return shlex.join([*words, "--out", "RUN"])
