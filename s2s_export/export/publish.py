"""Writing a bundle, which takes its place only once it has passed the parity check."""

import logging
from collections.abc import Sequence
from pathlib import Path

from s2s_export.bundle.card import facts, model_card
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import (
    BUNDLE_FORMAT,
    CARD,
    FORMATS,
    ONNX_GRAPHS,
    TORCHSCRIPT_GRAPHS,
    WEIGHTS,
    Format,
    Manifest,
)
from s2s_export.bundle.stored import checksums_of
from s2s_export.export.fast_form import write_fast_form
from s2s_export.export.onnx_files import write_graphs
from s2s_export.export.onnx_graphs import trace_graphs
from s2s_export.export.parity import check_parity, parity_table, require_parity
from s2s_export.export.torchscript import write_torchscript
from s2s_export.files import staged_folder
from s2s_export.model.graphs import EncoderGraph, StepGraph
from s2s_export.model.run import Run
from s2s_export.model.weights import save_tensors

log = logging.getLogger(__name__)


def export_bundle(
    run: Run, folder: Path, formats: Sequence[Format] = FORMATS, overwrite: bool = False
) -> None:
    BUNDLE_FORMAT.check_free(folder, overwrite, keeping=run.folder)
    model = run.best_model()
    modules = EncoderGraph(model).eval(), StepGraph(model, run.spec.banned_ids).eval()
    log.info(
        "Exporting %s%s.", run.folder, "" if run.record.finished else ", whose training has not finished"
    )
    with staged_folder(folder) as staging:
        run.source.save(staging, "source")
        run.target.save(staging, "target")
        fast_form = None
        if "onnx" in formats:
            graphs = trace_graphs(*modules)
            write_graphs(staging, graphs, ONNX_GRAPHS, WEIGHTS, model.state_dict())
            fast_form = write_fast_form(staging, graphs, run, model)
        else:
            save_tensors(staging / WEIGHTS, model.state_dict())
        if "torchscript" in formats:
            for module, name in zip(modules, TORCHSCRIPT_GRAPHS, strict=True):
                write_torchscript(module, staging / name)
        manifest = Manifest(
            run.spec, [name for name in FORMATS if name in formats], fast_form, checksums_of(staging)
        )
        BUNDLE_FORMAT.write(staging, manifest)
        described = facts(manifest, len(run.source), len(run.target))
        (staging / CARD).write_text(model_card(described), "utf-8")

        results = check_parity(Bundle(staging), run)
        log.info("%s", parity_table(results))
        require_parity(results)
        BUNDLE_FORMAT.check_free(folder, overwrite)  # it may have been taken meanwhile
    log.info("Wrote %s. Fast form: %s.", folder, described["Fast form"])
