"""Writes a bundle, which takes its place only after it has passed the parity check."""

import logging
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from s2s_export.bundle import contract
from s2s_export.bundle.card import describe_bundle, model_card
from s2s_export.bundle.contract import FORMATS, Format, Graph
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import BUNDLE_FORMAT, CARD, Manifest
from s2s_export.bundle.stored import Checksum, checksums_of
from s2s_export.bundle.text_files import save_text_files
from s2s_export.errors import TorchScriptError
from s2s_export.export.checks.parity import check_parity
from s2s_export.export.config import ExportConfig, Job
from s2s_export.export.serialize import write_onnx, write_torchscript
from s2s_export.export.table import build_table
from s2s_export.export.trace import trace_graphs
from s2s_export.export.variants import check_skipped
from s2s_export.model.graphs import graph_modules
from s2s_export.run.folder import Run

log = logging.getLogger(__name__)


def export_bundle(
    run: Run, folder: Path, asked: Sequence[Format], overwrite: bool, config: ExportConfig
) -> None:
    """Writes the formats that are `asked` for, or else all that the installed torch can write."""
    BUNDLE_FORMAT.check_free(folder, overwrite, keeping=run.folder)
    check_skipped(config.skip)
    job = Job(run, run.checked_model(), config)
    modules = graph_modules(job.model, run.spec.banned_ids)
    log.info("Exporting %s%s.", run, "" if run.record.finished else ", whose training has not finished")
    with BUNDLE_FORMAT.staged(folder) as staging:
        save_text_files(staging, run.source, run.target, run.words)
        scripted: list[Graph] = []
        try:
            scripted = write_torchscript(staging, *modules) if "torchscript" in (asked or FORMATS) else []
        except TorchScriptError as error:
            if asked:
                raise
            log.warning("Left out TorchScript, because %s.", error)
        with_onnx = "onnx" in (asked or FORMATS)
        table, quality = build_table(trace_graphs(*modules), job, staging) if with_onnx else ([], {})
        write_onnx(staging, table, job.model.state_dict())
        rows = [row for row, _ in table] + scripted
        manifest = Manifest(run.spec, rows, (contract.STATE,), quality, checksums_of(staging))
        BUNDLE_FORMAT.write(staging, manifest)

        report = check_parity(bundle := Bundle(staging), run)
        log.info("%s", report)
        report.require()
        (staging / CARD).write_bytes(card := model_card(bundle).encode())
        BUNDLE_FORMAT.write(staging, replace(manifest, card=Checksum.of(card)))
        BUNDLE_FORMAT.check_free(folder, overwrite)  # it may have been taken meanwhile
    log.info("Wrote %s. On the CPU: %s.", folder, describe_bundle(bundle)["On the CPU"])
