"""Train, import, export, verify and evaluate from Python. docs/api.md is the reference.

A function prints only with verbose=True. What it would warn of is in its result's `warnings`.
Each imports torch only when it needs it.
"""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from s2s_export.bundle.contract import FORMATS, Format
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.spec import Metric, Provenance
from s2s_export.bundle.stored import RUN_FILE
from s2s_export.errors import OptionError, needs_extra
from s2s_export.export.config import ExportConfig
from s2s_export.files import StrPath
from s2s_export.logs import collected_warnings
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.translator import Translator, iterate_lines
from s2s_export.text.pairs import PairFiles, Pairs, name_of, read_pairs

if TYPE_CHECKING:
    from s2s_export.evaluation.report import Evaluation
    from s2s_export.export.checks.parity import ParityReport
    from s2s_export.run.folder import Run

__all__ = [
    "ExportConfig",
    "PairFiles",
    "evaluate",
    "export",
    "export_single_file",
    "import_model",
    "train",
    "verify",
]

_TRANSLATOR_KEYWORDS = {"device", "exact", "backend", "threads"}


def train(
    pairs: Pairs | None = None,
    *,
    out: StrPath,
    valid: Pairs | None = None,
    test: Pairs | None = None,
    dataset: str | None = None,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    init: StrPath | None = None,
    device: str = "auto",
    command: str = "",
    overwrite: bool = False,
    verbose: bool = False,
) -> Run:
    """Trains a model into the folder `out`. The same call again resumes a training that was stopped."""
    if (pairs is None) == (dataset is None):
        raise OptionError("give either training pairs or a dataset")
    with collected_warnings(verbose) as warnings:
        training, valid, test = (None if part is None else read_pairs(part) for part in (pairs, valid, test))
        with needs_extra("train"):
            from s2s_export.run.folder import Run
            from s2s_training.datasets import load_corpus, usual_recipe
            from s2s_training.recipe import load_recipe
            from s2s_training.train import train_run
        parent = None if init is None else Run.open(init)
        name = os.fspath(recipe or ("fine-tune" if parent else usual_recipe(dataset)))
        chosen = load_recipe(name, settings or {}, parent.spec if parent else None)
        corpus = load_corpus(dataset, training, valid, test, Provenance(command, name_of(pairs)))
        run = train_run(chosen, corpus, Path(out), device, overwrite, parent)
    run.warnings = warnings
    return run


def import_model(
    path: StrPath,
    *,
    out: StrPath,
    pairs: Pairs | None = None,
    valid: Pairs | None = None,
    source_vocab: StrPath | None = None,
    target_vocab: StrPath | None = None,
    source_tokenizer: StrPath | None = None,
    target_tokenizer: StrPath | None = None,
    metric: Metric | None = None,
    overwrite: bool = False,
    verbose: bool = False,
) -> Run:
    """Makes a run from another toolkit's model, or from a bundle. Export needs pairs to quantize it."""
    with collected_warnings(verbose) as warnings:
        parts = [None if part is None else read_pairs(part) for part in (pairs, valid)]
        with needs_extra("train"):
            from s2s_export.importers.formats import import_run
            from s2s_export.importers.sides import SideOptions
            from s2s_export.run.folder import RUN_FORMAT, Run
            from s2s_training.prepare import add_data
        source = SideOptions.of("source", source_vocab, source_tokenizer)
        target = SideOptions.of("target", target_vocab, target_tokenizer)
        RUN_FORMAT.check_free(folder := Path(out), overwrite, keeping=Path(path))
        with RUN_FORMAT.staged(folder) as staging:
            import_run(Path(path), staging, source, target, metric)
            add_data(Run.open(staging), *parts)
            RUN_FORMAT.check_free(folder, overwrite)  # it may have been taken meanwhile
        logging.getLogger(__name__).info("Wrote %s.", folder)
    run = Run.open(folder)
    run.warnings = warnings
    return run


def export(
    run: StrPath,
    *,
    out: StrPath,
    formats: Sequence[Format] = (),
    config: ExportConfig | None = None,
    overwrite: bool = False,
    verbose: bool = False,
) -> Bundle:
    """Exports a run as a bundle. If a graph differs from PyTorch, it raises ParityError instead."""
    with collected_warnings(verbose) as warnings, needs_extra("train"):
        from s2s_export.export.publish import export_bundle
        from s2s_export.run.folder import Run

        export_bundle(Run.open(run), Path(out), _checked(formats), overwrite, config or ExportConfig())
    bundle = Bundle(out)
    bundle.warnings = warnings
    return bundle


def export_single_file(
    run: StrPath,
    *,
    out: StrPath,
    beam_size: int = DEFAULT_OPTIONS.beam_size,
    length_penalty: float | None = None,
    overwrite: bool = False,
    verbose: bool = False,
) -> Path:
    """Exports a run as one ONNX file that holds the whole search."""
    options = DecodeOptions(beam_size=beam_size, length_penalty=length_penalty)
    with collected_warnings(verbose), needs_extra("train"):
        from s2s_export.export.single_file import write_single_file
        from s2s_export.run.folder import Run

        write_single_file(Run.open(run), Path(out), options, overwrite)
    return Path(out)


def verify(
    bundle: StrPath,
    run: StrPath,
    *,
    lines: Iterable[str] | None = None,
    device: str = "cpu",
    formats: Sequence[Format] = ("onnx",),
) -> ParityReport:
    """Compares a bundle with its run in PyTorch. TorchScript can run code, so it must be asked for."""
    opened, formats = Bundle(bundle), _checked(formats) or ["onnx"]
    opened.check_all_files()
    if "onnx" in formats and "onnx" not in opened.manifest.formats:
        raise OptionError(
            f"{opened} holds only TorchScript, which can run code: pass --format torchscript if you trust it"
        )
    with needs_extra("train"):
        from s2s_export.export.checks.parity import check_parity
        from s2s_export.run.folder import Run
    sources = None if lines is None else list(iterate_lines(lines, "lines"))
    return check_parity(opened, Run.open(run), sources, device, formats)


def evaluate(
    model: StrPath | Translator | None,
    pairs: Pairs,
    *,
    baseline: StrPath | Translator | None = None,
    options: DecodeOptions = DEFAULT_OPTIONS,
    verbose: bool = False,
    **settings: Any,
) -> Evaluation:
    """Scores a run or a bundle on test pairs, and tests its difference from a `baseline` model.

    `settings` are the keywords of Translator and the fields of DecodeOptions.
    """
    from s2s_export.evaluation.report import evaluate_pipeline

    opening: dict[str, Any] = {name: settings.pop(name) for name in _TRANSLATOR_KEYWORDS & settings.keys()}
    with collected_warnings(verbose) as warnings:
        options, read = options.changed(settings), read_pairs(pairs)
        other = None if baseline is None else _pipeline(baseline, opening)
        return replace(evaluate_pipeline(_pipeline(model, opening), other, read, options), warnings=warnings)


def _pipeline(model: StrPath | Translator | None, settings: dict[str, Any]) -> Pipeline:
    if isinstance(model, Translator):
        return model.pipeline
    if model is None or not Path(model, RUN_FILE).exists():
        return Translator(model, **settings).pipeline
    with needs_extra("train"):
        from s2s_export.run.folder import Run
        from s2s_export.runtime.backends.pytorch import torch_device
    run = Run.open(model)
    return run.pipeline(run.best_model().to(torch_device(settings.get("device", "auto"))))


def _checked(formats: Sequence[Format]) -> Sequence[Format]:
    if not set(formats) <= set(FORMATS):
        raise OptionError(f"formats must be a list that holds {' or '.join(FORMATS)}, not {formats!r}")
    return formats
