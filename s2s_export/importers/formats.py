"""Tells the formats apart, and hands each to its importer."""

from pathlib import Path

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import BUNDLE_FORMAT
from s2s_export.bundle.spec import Metric
from s2s_export.errors import CheckpointError, OptionError
from s2s_export.importers.bundle import rebuild_run
from s2s_export.importers.checkpoint import load_checkpoint
from s2s_export.importers.foreign import Foreign, write_run
from s2s_export.importers.joeynmt import CONFIG, read_joeynmt
from s2s_export.importers.opennmt import read_opennmt
from s2s_export.importers.sides import SideOptions
from s2s_export.importers.tutorial import read_tutorial


def import_run(
    path: Path, folder: Path, source: SideOptions, target: SideOptions, metric: Metric | None = None
) -> None:
    """Writes a run into the empty `folder`."""
    if not (path / BUNDLE_FORMAT.file).exists():
        write_run(_read_foreign(path, source, target), folder, metric)
    elif metric or any(given.vocabulary or given.tokenizer for given in (source, target)):
        raise OptionError(f"{path} is a bundle, which has its own vocabularies, tokenizers and metric")
    else:
        rebuild_run(Bundle(path), folder)


def _read_foreign(path: Path, source: SideOptions, target: SideOptions) -> Foreign:
    if path.is_dir():
        if not ((path / CONFIG).exists() and any(path.glob("*.ckpt"))):
            raise CheckpointError(
                f"{path} is neither a bundle nor a JoeyNMT folder, with {CONFIG} and a .ckpt: "
                "for any other model, name its checkpoint"
            )
        return read_joeynmt(path, None, source, target)
    checkpoint = load_checkpoint(path)
    if "model_state" in checkpoint:
        return read_joeynmt(path, checkpoint, source, target)
    if {"opt", "vocab"} <= checkpoint.keys():
        if source.vocabulary or target.vocabulary:
            raise OptionError(
                f"{path} holds its own vocabularies: leave out --source-vocab and --target-vocab"
            )
        return read_opennmt(path, checkpoint, source, target)
    if any(key.removeprefix("module.").startswith(("encoder.", "decoder.")) for key in checkpoint):
        return read_tutorial(path, checkpoint, source, target)
    raise CheckpointError(
        f"{path} is not of JoeyNMT 2.x, OpenNMT-py 3.x or the classic LSTM tutorial: "
        f"it holds {', '.join([*checkpoint][:5]) or 'nothing'}"
    )
