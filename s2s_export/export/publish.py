"""Writing a bundle, which takes its place only once it has passed the parity check."""

import logging
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from s2s_export.bundle.card import facts, model_card
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import (
    BUNDLE_FORMAT,
    CARD,
    FORMATS,
    FP16_GRAPHS,
    ONNX_GRAPHS,
    WEIGHTS,
    FastForm,
    Format,
    Manifest,
)
from s2s_export.bundle.stored import Checksum, checksums_of
from s2s_export.errors import TorchScriptError
from s2s_export.export.cpu_form import cpu_graphs
from s2s_export.export.damage import undamaged_model
from s2s_export.export.int8_form import write_int8_form
from s2s_export.export.onnx_files import write_graphs
from s2s_export.export.onnx_graphs import Graphs, trace_graphs
from s2s_export.export.pairs import held_out_references
from s2s_export.export.parity import check_parity, parity_table, require_parity
from s2s_export.export.quality_check import FEWEST_LINES, QualityCheck
from s2s_export.export.torchscript import write_torchscript
from s2s_export.model.graphs import EncoderGraph, StepGraph
from s2s_export.model.run import Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.model.weights import save_tensors

log = logging.getLogger(__name__)


def export_bundle(run: Run, folder: Path, asked: Sequence[Format] = (), overwrite: bool = False) -> None:
    """In the formats that are `asked` for, or else in all that the installed torch can write."""
    BUNDLE_FORMAT.check_free(folder, overwrite, keeping=run.folder)
    model = undamaged_model(run)
    modules = EncoderGraph(model).eval(), StepGraph(model, run.spec.banned_ids).eval()
    log.info(
        "Exporting %s%s.", run.folder, "" if run.record.finished else ", whose training has not finished"
    )
    with BUNDLE_FORMAT.staged(folder) as staging:
        run.source.save(staging, "source")
        run.target.save(staging, "target")
        formats = [name for name in FORMATS if name in (asked or FORMATS)]
        if "torchscript" in formats:
            try:
                write_torchscript(staging, modules)
            except TorchScriptError as error:
                if asked:
                    raise
                log.warning("Left out TorchScript, as %s.", error)
                formats.remove("torchscript")
        int8 = fp16 = None
        if "onnx" in formats:
            int8, fp16 = _write_onnx(staging, trace_graphs(*modules), run, model)
        else:
            save_tensors(staging / WEIGHTS, model.state_dict())
        manifest = Manifest(run.spec, formats, int8, fp16, checksums_of(staging))
        described = facts(manifest, len(run.source), len(run.target))
        (staging / CARD).write_bytes(card := model_card(described).encode())
        BUNDLE_FORMAT.write(staging, replace(manifest, card=Checksum.of(card)))

        results = check_parity(Bundle(staging), run)
        log.info("%s", parity_table(results))
        require_parity(results)
        BUNDLE_FORMAT.check_free(folder, overwrite)  # it may have been taken meanwhile
    log.info("Wrote %s. Fast form: %s.", folder, described["Fast form"])


def _write_onnx(
    folder: Path, traced: Graphs, run: Run, model: Seq2Seq
) -> tuple[FastForm | None, FastForm | None]:
    """Returns the measurements of the int8 and the fp16 form."""
    projected = traced.projected(head_offset=model.config.decoder_size)
    late = projected.reordering_late()
    exact = late.with_distribution().named(ONNX_GRAPHS) | cpu_graphs(projected, model.config, len(run.source))
    if len(run.validation()) < FEWEST_LINES:
        log.warning(
            "The run has too few validation pairs to check int8 or fp16 on, so the bundle runs exact."
        )
        write_graphs(folder, exact, WEIGHTS, model.state_dict())
        return None, None
    write_graphs(folder, exact | late.in_fp16().named(FP16_GRAPHS), WEIGHTS, model.state_dict())
    check = QualityCheck(folder, run, held_out_references(run))
    fp16 = check.measure(FP16_GRAPHS)
    if not fp16.is_cheap:
        for name in FP16_GRAPHS:
            (folder / name).unlink()
    return write_int8_form(folder, traced, run, model, check), fp16
