"""Builds each variant, keeps those that pass the quality check, and makes their rows in the table."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import onnx_ir as ir

from s2s_export.bundle.contract import ENCODER, EXACT, SEARCH, STEP, Condition, Graph
from s2s_export.bundle.manifest import WEIGHTS, QualityReport, ShortlistSize
from s2s_export.export.checks.quality import QualityCheck
from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.parents import multiply_before_reordering
from s2s_export.export.quantization.calibration import held_out_references
from s2s_export.export.quantization.low_rank import factorize_weights
from s2s_export.export.quantization.shortlist import restrict_to_shortlist, useful_shortlists
from s2s_export.export.search_graph.loop import search_graph
from s2s_export.export.variants import CPU_ENCODER, CPU_STEP, FP16, INT8, PLAIN, apply_passes
from s2s_export.runtime.backends.protocol import token_counts
from s2s_export.runtime.options import DecodeOptions

log = logging.getLogger(__name__)

_INT8_WEIGHTS, _SHORTLIST = "weights.int8.safetensors", "shortlist.npz"

Table = list[tuple[Graph, ir.Model]]
"""The rows come with their graphs, in the order in which the runtime should prefer them."""


def build_table(traced: Graphs, job: Job, folder: Path) -> tuple[Table, dict[str, QualityReport]]:
    """Also saves the shortlist, if there is one, in `folder`."""
    plain = apply_passes(PLAIN, traced, job)
    exact = plain.with_distribution()
    table = exact_rows(exact, job)
    if len(job.run.validation()) < 2:
        log.warning("The run has too few validation pairs to check int8 or fp16, so the bundle runs exact.")
        return table, {}
    check = QualityCheck(exact.backend(job.run), job, held_out_references(job.run))
    fp16 = apply_passes(FP16, plain, job)
    fp16_report = check.compare(fp16.backend(job.run)).report()
    if fp16_report.passed:
        table.insert(0, (Graph("encoder.fp16.onnx", ENCODER, "fp16", "cuda", weights=WEIGHTS), fp16.encoder))
        table.insert(1, (Graph("decoder.fp16.onnx", STEP, "fp16", "cuda", weights=WEIGHTS), fp16.step))
    int8, int8_report = _choose_int8(traced, job, check)
    if int8_report.passed:
        table = int8_rows(int8, job, folder) + table
    return table, {"int8": int8_report, "fp16": fp16_report}


def exact_rows(plain: Graphs, job: Job) -> Table:
    row = partial(Graph, precision=EXACT, weights=WEIGHTS, parallel=_is_large(job))
    step_row = partial(row, role=STEP, distinct_parents=_multiplies_parents(plain))
    encoder, step = apply_passes(CPU_ENCODER, plain, job), apply_passes(CPU_STEP, plain, job)
    table = []
    if encoder.applied != plain.applied:
        batches = Condition(min_lines=job.config.min_batch_lines)
        table.append((row("encoder.cpu.onnx", ENCODER, device="cpu", when=batches), encoder.encoder))
    if step.applied != plain.applied:
        table.append((step_row("decoder.cpu.onnx", device="cpu"), step.step))
    table.append((row("encoder.onnx", ENCODER, device="any"), plain.encoder))
    return [*table, (step_row("decoder.onnx", device="any"), plain.step)]


def int8_rows(graphs: Graphs, job: Job, folder: Path) -> Table:
    """Batches already have a core each, so only the graphs for one line are `parallel`."""
    row, large = partial(Graph, precision="int8", device="cpu", weights=_INT8_WEIGHTS), _is_large(job)
    encoder_row = partial(row, "encoder.int8.onnx", ENCODER, shortlist=graphs.shortlist and _SHORTLIST)
    table = [(encoder_row(when=Condition(max_lines=1), parallel=True), graphs.encoder)] if large else []
    table.append((encoder_row(), graphs.encoder))
    table.append((row("decoder.int8.onnx", STEP, distinct_parents=_multiplies_parents(graphs)), graphs.step))
    allowed = token_counts(job.run).allowed
    if graphs.shortlist:
        allowed = len(graphs.shortlist.common)
        graphs.shortlist.save(folder / _SHORTLIST)
    for size in job.config.search_beam_sizes:
        file = "greedy.int8.onnx" if size == 1 else f"beam{size}.int8.onnx"
        loop = search_graph(graphs.step, DecodeOptions(beam_size=size), allowed, job.run.spec.copies_unknown)
        table.append((row(file, SEARCH, when=Condition(max_lines=1, beam_size=size), parallel=large), loop))
    return table


def _choose_int8(traced: Graphs, job: Job, check: QualityCheck) -> tuple[Graphs, QualityReport]:
    """Takes the fastest shortlist that passes. Low ranks, if asked for, must pass with that shortlist."""

    def measure(graphs: Graphs, size: ShortlistSize | None) -> tuple[Graphs, QualityReport]:
        graphs = restrict_to_shortlist(graphs, job, size) if size else graphs
        report = check.compare(graphs.backend(job.run)).report()
        low_rank = factorize_weights.__name__ in graphs.applied
        return graphs, msgspec.structs.replace(report, shortlist=size, low_rank=low_rank)

    full_rank = apply_passes(INT8, traced, replace(job, config=replace(job.config, low_rank=False)))
    for size in [*useful_shortlists(job), None]:
        graphs, report = measure(full_rank, size)
        if report.passed:
            break
    if report.passed and job.config.low_rank:
        thin, thin_report = measure(apply_passes(INT8, traced, job), size)
        if thin_report.passed and thin_report.low_rank:
            return thin, thin_report
        log.warning("Kept the full ranks, because lower ones would save too little or cost too much.")
    return graphs, report


def _is_large(job: Job) -> bool:
    return job.model.config.decoder_size >= job.config.min_parallel_size


def _multiplies_parents(graphs: Graphs) -> bool:
    return multiply_before_reordering.__name__ in graphs.applied
