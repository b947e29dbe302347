"""One ONNX file that holds the model, the search and the vocabularies. docs/embedding.md describes it."""

import base64
import logging
from pathlib import Path

import msgspec

from s2s_export.errors import OptionError, ParityError
from s2s_export.export.damage import undamaged_model
from s2s_export.export.onnx_files import self_contained
from s2s_export.export.onnx_graphs import trace_graphs
from s2s_export.export.parity import TOLERANCE, sample_sources
from s2s_export.export.whole_search import whole_search
from s2s_export.files import write_whole
from s2s_export.model.graphs import EncoderGraph, StepGraph
from s2s_export.model.run import Run
from s2s_export.runtime.backend import token_counts
from s2s_export.runtime.batching import pad
from s2s_export.runtime.options import DecodeOptions
from s2s_export.runtime.ort import open_session
from s2s_export.runtime.pipeline import Pipeline

log = logging.getLogger(__name__)


def export_single_file(run: Run, path: Path, options: DecodeOptions, overwrite: bool = False) -> None:
    if path.is_dir() or path.suffix != ".onnx":
        raise OptionError(f"with --single-file, --out names a file that ends in .onnx, unlike {path}")
    if path.exists() and not overwrite:
        raise OptionError(f"{path} exists: name another file, or pass --overwrite")
    model, options = undamaged_model(run), options.for_model(run.spec)
    traced = trace_graphs(EncoderGraph(model).eval(), StepGraph(model, run.spec.banned_ids).eval())
    graphs = traced.projected(head_offset=model.config.decoder_size).reordering_late()
    whole = whole_search(graphs, token_counts(run).allowed, run.spec.length_cap, options)
    described = {
        "spec": run.spec,
        "source_tokens": run.source.tokens,
        "target_tokens": run.target.tokens,
        "search": {
            "beam_size": options.beam_size,
            "length_penalty": options.length_exponent,
            "stop_early": bool(options.stop_early),
        },
    }
    whole.metadata_props.update(
        {key: msgspec.json.encode(value).decode() for key, value in described.items()}
    )
    if run.spec.source.kind == "sentencepiece":
        whole.metadata_props["source_sentencepiece"] = base64.b64encode(run.source.content).decode()
    content = self_contained(whole)
    lines = _check(content, run, run.pipeline(model), options)
    write_whole(path, content)
    log.info("Wrote %s, which matches PyTorch at beam %d on %d lines.", path, options.beam_size, lines)


def _check(content: bytes, run: Run, reference: Pipeline, options: DecodeOptions) -> int:
    session, sources = open_session(content), sample_sources(run, reference)
    for source, [expected] in zip(sources, reference.decode(sources, options), strict=True):
        ids, lengths, scores = session.run(session.output_names, {"source": pad([source])[0]})
        # Other tokens are excused only by a tie.
        if not abs(scores[0] - expected.score) <= TOLERANCE * max(
            1, lengths[0] ** (1 - options.length_exponent)
        ):
            raise ParityError(
                f"the single file gives {ids[0, : lengths[0]].tolist()} at {scores[0]:.5f}, "
                f"and PyTorch {expected.ids} at {expected.score:.5f}"
            )
    return len(sources)
