"""Checks that every graph of a bundle gives the results of its run in PyTorch."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, cast

import msgspec
import numpy as np
import torch

from s2s_export.bundle import contract
from s2s_export.bundle.contract import Condition, Format, Graph
from s2s_export.bundle.folder import Bundle
from s2s_export.errors import InputError, ParityError
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.onnx import TableBackend
from s2s_export.runtime.backends.protocol import Candidates, Decoding, Ids, pad
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.scheduler import plan_batches
from s2s_export.runtime.search.hypotheses import Hypothesis
from s2s_export.runtime.translator import Translator
from s2s_export.text.tokenizers import END

TOLERANCE = 1e-4
_SAMPLE_LINES = 100
_EXCUSED_SHARE = 0.05  # now and then, rounding moves a value to the next int8 level


class Parity(NamedTuple):
    graphs: str
    beam_size: int
    lines: int
    against: str
    difference: float
    """This is the largest difference in any token's log-probability."""
    identical: float
    verdict: Literal["passes", "FAILS", "approximate"]


@dataclass(frozen=True)
class ParityReport:
    results: list[Parity]

    @property
    def passed(self) -> bool:
        return all(result.verdict != "FAILS" for result in self.results)

    def require(self) -> None:
        """Raises ParityError unless every check passed."""
        for result in self.results:
            if result.verdict == "FAILS":
                raise ParityError(
                    f"{result.graphs} differs from {result.against} by {result.difference:.1e} in a "
                    f"log-probability, and the limit is {TOLERANCE:.0e}"
                )

    def __str__(self) -> str:
        header = (
            f"{'graphs':<18} beam  lines  {'against':<17}  largest difference  identical outputs  verdict"
        )
        row = "{:<18} {:>4} {:>6}  {:<17} {:>19.1e} {:>18.1%}  {}"
        return "\n".join([header, *(row.format(*result) for result in self.results)])


def check_parity(
    bundle: Bundle,
    run: Run,
    lines: list[str] | None = None,
    device: str = "cpu",
    formats: Sequence[Format] = (),
) -> ParityReport:
    made, original = ((it.source.content, it.target.content, it.spec.architecture) for it in (bundle, run))
    if made != original:
        raise ParityError(f"{bundle} was not made from {run}: tokens or models differ")
    model, formats = run.best_model(), formats or bundle.manifest.formats
    reference = run.pipeline(model)
    sources, results = sample_sources(run, reference, lines), []
    pipelines = _exact_pipelines(bundle, device, formats)
    default = bundle.manifest.variant("onnx", "cpu", exact=False) if "onnx" in formats else []
    approximate = {f"onnx {it.precision}": it for it in default if it.precision != contract.EXACT}
    pipelines |= {name: Translator(bundle, device="cpu").pipeline for name in approximate}
    for options in (DecodeOptions(beam_size=1), DEFAULT_OPTIONS):
        expected = [found[0] for found in reference.decode(sources, options)]
        for name, pipeline in pipelines.items():
            outputs = [found[0] for found in pipeline.decode(sources, options)]
            differing = [s for s, a, b in zip(sources, outputs, expected, strict=True) if a.ids != b.ids]
            differences = _forced_differences(model, sources, outputs)
            if name not in approximate:
                _measure_again_in_float64(model, sources, outputs, differences)
                # Only a tie excuses another output, so every candidate on the way must be within tolerance.
                lockstep = _Lockstep([pipeline.backend, reference.backend], differences)
                replace(reference, backend=lockstep).decode(differing, options)
            largest, identical = float(np.max(differences)), 1 - len(differing) / len(sources)
            verdict = "approximate" if name in approximate else _verdict(largest)
            results.append(
                Parity(name, options.beam_size, len(sources), "PyTorch", largest, identical, verdict)
            )
    searches = [graph for graph in default if graph.role == contract.SEARCH]
    return ParityReport(results + [_check_search(bundle, default, graph, sources) for graph in searches])


def sample_sources(run: Run, reference: Pipeline, lines: list[str] | None = None) -> list[list[int]]:
    """Encodes `lines`, or else a sample of the validation lines. A run without any gets random ids."""
    if lines is None:
        lines = list(run.validation())
        lines = lines[:: max(1, len(lines) // _SAMPLE_LINES)] or None
    if lines is None:
        rng, ends = np.random.default_rng(0), [END] if run.spec.source.end_token else []
        lengths = rng.integers(1, 13, _SAMPLE_LINES)
        return [rng.integers(END + 1, len(run.source), length).tolist() + ends for length in lengths]
    if sources := [source for source in reference.encode(lines) if source]:
        return sources
    raise InputError("there is no line with text to check")


def _verdict(difference: float) -> Literal["passes", "FAILS"]:
    return "passes" if difference <= TOLERANCE else "FAILS"  # NaN fails too


def _exact_pipelines(bundle: Bundle, device: str, formats: Sequence[Format]) -> dict[str, Pipeline]:
    opened = {name: Translator(bundle, device=device, exact=True, backend=name) for name in formats}
    pipelines = {str(name): translator.pipeline for name, translator in opened.items()}
    if "onnx" in opened and opened["onnx"].device == "cpu":
        # A Translator picks graphs by batch size, which could leave some unchecked.
        rows = [
            msgspec.structs.replace(it, when=Condition())
            for it in bundle.manifest.variant("onnx", "cpu", True)
        ]
        pipelines["onnx"] = replace(pipelines["onnx"], backend=TableBackend(bundle, rows))
        if rows != (plain := [row for row in rows if row.device == "any"]):
            pipelines["onnx plain"] = replace(pipelines["onnx"], backend=TableBackend(bundle, plain))
    return pipelines


def _check_search(bundle: Bundle, variant: list[Graph], search: Graph, sources: list[list[int]]) -> Parity:
    """Compares a search graph with the search on the host, over the same variant's step graph."""
    size, stepwise = search.when.beam_size or 1, [it for it in variant if it.role != contract.SEARCH]
    options = DecodeOptions(beam_size=size, n_best=size, batch_size=1)
    both = (Pipeline(bundle, TableBackend(bundle, it, 1)) for it in ([search, *stepwise], stepwise))
    by_line = np.sort(list(map(_difference, *(it.decode(sources, options) for it in both), strict=True)))
    largest = float(by_line[-1 - int(_EXCUSED_SHARE * len(sources))])  # a NaN sorts last
    step, identical = next(it for it in stepwise if it.role == contract.STEP), np.isfinite(by_line).mean()
    return Parity(search.file, size, len(sources), step.file, largest, float(identical), _verdict(largest))


def _difference(found: list[Hypothesis], expected: list[Hypothesis]) -> float:
    if [it.ids for it in found] != [it.ids for it in expected]:
        return np.inf
    ours, theirs = (
        np.concatenate([(it.score, *it.log_probs, *np.ravel(it.attention)) for it in each])
        for each in (found, expected)
    )
    return float(np.abs(ours - theirs).max())


@torch.no_grad()
def _forced_differences(model: Seq2Seq, sources: list[list[int]], outputs: list[Hypothesis]) -> list[float]:
    """Compares with the model's training pass, which shares no decoding code with the graphs."""
    differences = [0.0] * len(sources)
    for batch in plan_batches([len(source) for source in sources]):
        arrays = *pad([sources[line] for line in batch]), pad([outputs[line].ids for line in batch])[0]
        forced = model.forced_log_probs(*map(torch.from_numpy, arrays)).numpy()
        for line, row in zip(batch, forced, strict=True):
            differences[line] = np.abs(row[: len(outputs[line].ids)] - outputs[line].log_probs).max()
    return differences


def _measure_again_in_float64(
    model: Seq2Seq, sources: list[list[int]], outputs: list[Hypothesis], differences: list[float]
) -> None:
    """The float32 pass rounds too, and on a long, looping output its own error can exceed the limit."""
    if lines := [line for line, difference in enumerate(differences) if difference > TOLERANCE]:
        precise = copy.deepcopy(model).double()
        again = _forced_differences(precise, [sources[i] for i in lines], [outputs[i] for i in lines])
        for line, difference in zip(lines, again, strict=True):
            differences[line] = difference


@dataclass
class _Lockstep(Decoding):
    """Decodes with the first of two backends, and notes how far the second is from it at each step."""

    both: list[Any]
    differences: list[float]

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        return _Lockstep(
            [backend.encode(source, lengths, options) for backend in self.both], self.differences
        )

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        found, expected = (decoding.step(tokens, parents, count) for decoding in self.both)
        self.differences.append(float(np.abs(found.log_probs - expected.log_probs).max()))
        return cast(Candidates, found)

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        for decoding in self.both:
            decoding.shrink(size, holes, movers)
