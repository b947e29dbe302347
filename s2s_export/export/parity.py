"""Whether a bundle gives its run's results in PyTorch."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import CPU_GRAPHS, GREEDY_STEP, INT8_GRAPHS, Format
from s2s_export.errors import InputError, ParityError
from s2s_export.export.int8_parity import int8_differences
from s2s_export.model.run import Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.backend import Backend, Candidates, Decoding, Ids
from s2s_export.runtime.batching import pad, plan_batches
from s2s_export.runtime.hypotheses import Hypothesis
from s2s_export.runtime.onnx_sessions import open_exact, open_plain
from s2s_export.runtime.options import DEFAULT_OPTIONS, DecodeOptions
from s2s_export.runtime.pipeline import Pipeline
from s2s_export.runtime.translator import Translator
from s2s_export.text.tokenizers import END

TOLERANCE = 1e-4
_SAMPLE_LINES = 100
_APPROXIMATE = "onnx int8"
_EXCUSED_INT8_SHARE = 0.05  # now and then, rounding moves a value to the next int8 level


class Parity(NamedTuple):
    backend: str
    beam_size: int
    lines: int
    difference: float
    """The largest of any token's log-probability."""
    identical: float
    exact: bool
    against: str = "PyTorch"

    @property
    def fails(self) -> bool:
        return self.exact and not self.difference <= TOLERANCE  # NaN fails too


def check_parity(
    bundle: Bundle,
    run: Run,
    lines: list[str] | None = None,
    device: str = "cpu",
    formats: Sequence[Format] = (),
) -> list[Parity]:
    made, original = ((it.source.content, it.target.content, it.spec.architecture) for it in (bundle, run))
    if made != original:
        raise ParityError(f"{bundle.folder} was not made from {run.folder}: tokens or models differ")
    model = run.best_model()
    reference = run.pipeline(model)
    sources = sample_sources(run, reference, lines)
    pipelines = _pipelines(bundle, device, formats or bundle.manifest.formats)
    results = []
    for options in (DecodeOptions(beam_size=1), DEFAULT_OPTIONS):
        expected = [found[0] for found in reference.decode(sources, options)]
        for name, pipeline in pipelines.items():
            exact = name != _APPROXIMATE
            outputs = [found[0] for found in pipeline.decode(sources, options)]
            differing = [s for s, a, b in zip(sources, outputs, expected, strict=True) if a.ids != b.ids]
            differences = _forced_differences(model, sources, outputs)
            if exact:
                _measure_again_in_float64(model, sources, outputs, differences)
                # Only a tie excuses another output: every candidate on the way must be within tolerance.
                lockstep = _Lockstep(pipeline.backend, reference.backend, differences)
                replace(reference, backend=lockstep).decode(differing, options)
            identical = 1 - len(differing) / len(sources)
            results.append(
                Parity(name, options.beam_size, len(sources), float(np.max(differences)), identical, exact)
            )
    if _APPROXIMATE in pipelines:
        for name, beam_size, by_line in int8_differences(bundle, sources):
            largest = np.sort(by_line)[-1 - int(_EXCUSED_INT8_SHARE * len(sources))]  # a NaN sorts last
            identical = float(np.isfinite(by_line).mean())
            results.append(
                Parity(name, beam_size, len(sources), float(largest), identical, True, INT8_GRAPHS[1])
            )
    return results


def _pipelines(bundle: Bundle, device: str, formats: Sequence[Format]) -> dict[str, Pipeline]:
    opened = {name: Translator(bundle.folder, device=device, exact=True, backend=name) for name in formats}
    pipelines = {str(name): translator.pipeline for name, translator in opened.items()}
    rearranged = bundle.manifest.files.keys() & {*CPU_GRAPHS, GREEDY_STEP}
    if "onnx" in opened and opened["onnx"].device == "cpu" and rearranged:
        # A Translator picks its graphs by a batch's size, which could leave some unchecked.
        pipelines["onnx"] = replace(pipelines["onnx"], backend=open_exact(bundle, None, always_batches=True))
        pipelines["onnx plain"] = replace(pipelines["onnx"], backend=open_plain(bundle))
    if "onnx" in opened and bundle.manifest.runs_int8:
        pipelines[_APPROXIMATE] = Translator(bundle.folder, device="cpu").pipeline
    return pipelines


def parity_table(results: list[Parity]) -> str:
    rows = [f"{'graphs':<24} beam  lines  {'against':<17}  largest difference  identical outputs  verdict"]
    for result in results:
        verdict = "FAILS" if result.fails else "passes" if result.exact else "approximate"
        rows.append(
            f"{result.backend:<24} {result.beam_size:>4} {result.lines:>6}  {result.against:<17} "
            f"{result.difference:>19.1e} {result.identical:>18.1%}  {verdict}"
        )
    return "\n".join(rows)


def require_parity(results: list[Parity]) -> None:
    for result in results:
        if result.fails:
            raise ParityError(
                f"{result.backend} differs from {result.against} by {result.difference:.1e} in a "
                f"log-probability, and the limit is {TOLERANCE:.0e}"
            )


def sample_sources(run: Run, reference: Pipeline, lines: list[str] | None = None) -> list[list[int]]:
    """The given lines, or a sample of the validation lines, or generated ids where the run has none."""
    if lines is None:
        lines = list(run.validation())
        if not lines:
            rng, ends = np.random.default_rng(0), [END] * run.spec.source.end_token
            lengths = rng.integers(1, 13, _SAMPLE_LINES)
            return [rng.integers(END + 1, len(run.source), length).tolist() + ends for length in lengths]
        lines = lines[:: max(1, len(lines) // _SAMPLE_LINES)]
    if sources := [source for source in reference.encode(lines) if source]:
        return sources
    raise InputError("there is no line with text to check")


@torch.no_grad()
def _forced_differences(model: Seq2Seq, sources: list[list[int]], outputs: list[Hypothesis]) -> list[float]:
    """Against the model's training pass, which shares no decoding code with the graphs."""
    differences = [0.0] * len(sources)
    for batch in plan_batches([len(source) for source in sources], DEFAULT_OPTIONS, workers=1):
        arrays = *pad([sources[line] for line in batch]), pad([outputs[line].ids for line in batch])[0]
        forced = model.forced_log_probs(*map(torch.from_numpy, arrays)).numpy()
        for line, row in zip(batch, forced, strict=True):
            differences[line] = np.abs(row[: len(outputs[line].ids)] - outputs[line].log_probs).max()
    return differences


def _measure_again_in_float64(
    model: Seq2Seq, sources: list[list[int]], outputs: list[Hypothesis], differences: list[float]
) -> None:
    """The float32 pass rounds too, and on a long, looping output its own error can pass the limit."""
    if lines := [line for line, difference in enumerate(differences) if difference > TOLERANCE]:
        precise = copy.deepcopy(model).double()
        again = _forced_differences(precise, [sources[i] for i in lines], [outputs[i] for i in lines])
        for line, difference in zip(lines, again, strict=True):
            differences[line] = difference


@dataclass
class _Lockstep:
    """Decodes with `tested`, and notes how far `reference` is from it at each step."""

    tested: Backend
    reference: Backend
    differences: list[float]

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        both = (backend.encode(source, lengths, options) for backend in (self.tested, self.reference))
        return _LockstepDecoding(next(both), next(both), self.differences)


@dataclass
class _LockstepDecoding:
    tested: Decoding
    reference: Decoding
    differences: list[float]

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        found, expected = (
            self.tested.step(tokens, parents, count),
            self.reference.step(tokens, parents, count),
        )
        self.differences.append(float(np.abs(found.log_probs - expected.log_probs).max()))
        return found

    def search_alone(self, beam_size: int, cap: int) -> None:
        return None

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        self.tested.shrink(size, holes, movers)
        self.reference.shrink(size, holes, movers)
