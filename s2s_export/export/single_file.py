"""Writes one ONNX file with the model, the search and the vocabularies. docs/embedding.md describes it."""

import base64
import logging
from pathlib import Path

import msgspec

from s2s_export.bundle import contract
from s2s_export.errors import OptionError, ParityError
from s2s_export.export.checks.parity import TOLERANCE, sample_sources
from s2s_export.export.config import ExportConfig, Job
from s2s_export.export.search_graph.whole_search import whole_search
from s2s_export.export.serialize import self_contained
from s2s_export.export.trace import trace_graphs
from s2s_export.export.variants import PLAIN, apply_passes
from s2s_export.files import write_whole
from s2s_export.model.graphs import graph_modules
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.protocol import pad, token_counts
from s2s_export.runtime.backends.session import open_session
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.pipeline import Pipeline

log = logging.getLogger(__name__)


def write_single_file(run: Run, path: Path, options: DecodeOptions, overwrite: bool) -> None:
    if path.is_dir() or path.suffix != ".onnx":
        raise OptionError(f"the name of a single file must end in .onnx, unlike {path}")
    if path.exists() and not overwrite:
        raise OptionError(f"{path} exists: name another file, or pass --overwrite")
    job, options = Job(run, run.checked_model(), ExportConfig()), options.for_model(run.spec)
    graphs = apply_passes(PLAIN, trace_graphs(*graph_modules(job.model, run.spec.banned_ids)), job)
    whole = whole_search(graphs, token_counts(run).allowed, run.spec.length_cap, options)
    search = {"beam_size": options.beam_size, "length_penalty": options.length_exponent}
    metadata = {"spec": run.spec, "search": search | {"stop_early": bool(options.stop_early)}}
    metadata |= {"source_tokens": run.source.tokens, "target_tokens": run.target.tokens}
    whole.metadata_props.update({key: msgspec.json.encode(it).decode() for key, it in metadata.items()})
    if run.spec.source.kind == "sentencepiece":
        whole.metadata_props["source_sentencepiece"] = base64.b64encode(run.source.content).decode()
    content = self_contained(whole)
    _check_parity(content, run, run.pipeline(job.model), options)
    write_whole(path, content)
    log.info("Wrote %s, which matches PyTorch at beam %d.", path, options.beam_size)


def _check_parity(content: bytes, run: Run, reference: Pipeline, options: DecodeOptions) -> None:
    """Compares scores, so that only a tie excuses different tokens."""
    session, sources = open_session(content), sample_sources(run, reference)
    for source, [expected] in zip(sources, reference.decode(sources, options), strict=True):
        ids, lengths, scores = session.run(session.output_names, {contract.SOURCE: pad([source])[0]})
        tolerance = TOLERANCE * max(1, lengths[0] ** (1 - options.length_exponent))
        if not abs(scores[0] - expected.score) <= tolerance:
            raise ParityError(
                f"the single file gives {ids[0, : lengths[0]].tolist()} at {scores[0]:.5f}, "
                f"and PyTorch {expected.ids} at {expected.score:.5f}"
            )
