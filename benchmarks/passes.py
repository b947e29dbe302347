"""Measures what each pass and each extra graph gains: a run is exported with it, and without it."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import msgspec
from race import ours
from timing import rates_in_turns, row, table

from s2s_export import DecodeOptions, Translator, api
from s2s_export.bundle import contract
from s2s_export.bundle.manifest import BUNDLE_FORMAT, Manifest
from s2s_export.bundle.stored import checksums_of
from s2s_export.bundle.text_files import save_text_files
from s2s_export.export import table as graph_table
from s2s_export.export.config import Job
from s2s_export.export.quantization.shortlist import restrict_to_shortlist, useful_shortlists
from s2s_export.export.serialize import write_onnx
from s2s_export.export.trace import trace_graphs
from s2s_export.export.variants import CPU_ENCODER, CPU_STEP, INT8, PLAIN, apply_passes
from s2s_export.model.graphs import graph_modules
from s2s_export.run.folder import Run
from s2s_export.text.formats import read_texts

# The other passes only serve these, or make the variant what it is.
_NEEDED = {"calibrate", "fold_into_tables", "quantize_matmuls"}
_SEARCH_GRAPHS, _SHORTLIST = "search graphs", "shortlist"


def export(job: Job, traced, exact: bool, folder: Path) -> tuple[Translator, set[str]]:
    """Returns one variant without its checks, and the names of what could be left out of it."""
    folder.mkdir()
    skip = job.config.skip
    if exact:
        graphs = apply_passes(PLAIN, traced, job).with_distribution()
        rows, names = (
            graph_table.exact_rows(graphs, job),
            apply_passes(CPU_ENCODER + CPU_STEP, graphs, job).applied,
        )
    else:
        graphs = apply_passes(INT8, traced, job)
        names = graphs.applied | {_SEARCH_GRAPHS}
        if _SHORTLIST not in skip and (sizes := useful_shortlists(job)):
            graphs, names = restrict_to_shortlist(graphs, job, sizes[0]), names | {_SHORTLIST}
        rows = graph_table.int8_rows(graphs, job, folder)
        rows = [it for it in rows if it[0].role != contract.SEARCH or _SEARCH_GRAPHS not in skip]
        rows += graph_table.exact_rows(traced, Job(job.run, job.model, api.ExportConfig()))[-2:]
    save_text_files(folder, job.run.source, job.run.target, job.run.words)
    write_onnx(folder, rows, {})
    manifest = Manifest(job.run.spec, [it for it, _ in rows], (contract.STATE,))
    BUNDLE_FORMAT.write(folder, msgspec.structs.replace(manifest, files=checksums_of(folder)))
    return Translator(folder, device="cpu", exact=exact), names - _NEEDED


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--source", type=Path, required=True, help="validation lines")
    parser.add_argument("--lines", type=int, default=200, help="in a batch; a tenth as many go one at a time")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", nargs="+", help="the passes to measure")
    arguments = parser.parse_args()
    lines = read_texts(arguments.source)[: arguments.lines]
    columns = "batch, greedy", "batch, beam 5", "one line, greedy", "one line, beam 5"
    table("Speed with a pass over speed without it", "run", "variant", "pass", *columns)
    for number, run in enumerate(map(Run.open, arguments.runs)):
        model = run.best_model()
        traced = trace_graphs(*graph_modules(model, run.spec.banned_ids))
        for exact in (True, False):
            folder = scratch / f"{number}{exact}"
            whole, names = export(Job(run, model, api.ExportConfig()), traced, exact, folder)
            for name in sorted(names.intersection(arguments.only or names)):
                job = Job(run, model, api.ExportConfig(skip=[name]))
                without, gains = export(job, traced, exact, folder.with_suffix(f".{name}"))[0], []
                for single, beam_size in [(False, 1), (False, 5), (True, 1), (True, 5)]:
                    sample, options = lines[::10] if single else lines, DecodeOptions(beam_size=beam_size)
                    work = {it: partial(ours(it, options, single), sample) for it in (whole, without)}
                    rates_in_turns(work, len(sample), 1)  # opens the graphs
                    rates = rates_in_turns(work, len(sample), arguments.rounds)
                    gains.append(f"{rates[whole].over(rates[without]) - 1:+.0%}")
                row(run.folder.name, "exact" if exact else "int8", name, *gains)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
