"""Where the time goes: what a second thread adds, Python's share, and the share of the matrix rate."""

import time
from collections import Counter
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import onnx_ir as ir
from timing import rates_in_turns, row, table

from s2s_export import Translator
from s2s_export.export.passes.editing import IR_VERSION, OPSET, Editor, tidy
from s2s_export.runtime.backends.session import _Session, open_session
from s2s_export.runtime.backends.shortlist import Shortlist
from s2s_export.runtime.scheduler import Scheduler, cpu_limits

_SIDE = 768


def threads(translator: Translator, lines: list[str], rounds: int) -> None:
    table("Threads", "beam", "lines a second, 1 thread", "2 threads", "gain")
    both = [Translator(translator.bundle.folder, device="cpu", threads=count) for count in (1, 2)]
    for beam_size in (1, 5):
        work = {
            str(index): partial(each.translate_batch, lines, beam_size=beam_size)
            for index, each in enumerate(both)
        }
        one, two = rates_in_turns(work, len(lines), rounds).values()
        row(beam_size, one, two, f"{two.median / one.median:.2f}x")


def matrix_rate() -> float:
    """Multiply-adds a second of one thread, in ONNX Runtime's int8 MatMul at a size that suits it."""
    inputs = ir.val("inputs", ir.DataType.UINT8, [_SIDE, _SIDE])
    graph = ir.Graph([inputs], [], nodes=[], name="result", opset_imports={"": OPSET})
    result = Editor(graph).op("MatMulInteger", inputs, np.ones((_SIDE, _SIDE), np.int8))
    result.name, result.dtype = "result", ir.DataType.INT32
    graph.outputs.append(result)
    tidy(model := ir.Model(graph, ir_version=IR_VERSION))
    run = partial(
        open_session(ir.to_proto(model).SerializeToString()).run,
        ["result"],
        {"inputs": np.ones((_SIDE, _SIDE), np.uint8)},
    )
    return rates_in_turns({"": run}, _SIDE**3, 15)[""].median


def shares(translator: Translator, lines: list[str]) -> None:
    """For a model of the default recipe's shape. Padding and ended rows count as no work."""
    peak = matrix_rate()
    title = f"One thread's time. Its matrix rate is {peak / 1e9:.0f} billion multiply-adds a second."
    table(title, "lines", "beam", "encoder graph", "step graphs", "Python", "of the matrix rate")
    single = Translator(translator.bundle.folder, device="cpu", threads=1)
    spent: Counter[str] = Counter()

    def timed(session: Any, outputs: list[str], feeds: dict[str, Any], run: Any = _Session.run) -> Any:
        start = time.perf_counter()
        results = run(session, outputs, feeds)
        spent["encoder" if "source" in feeds else "step"] += time.perf_counter() - start
        return results

    for beam_size in (1, 5):  # opens the search graphs
        shortlist = single.pipeline.backend.pick(1, beam_size).shortlist
    for name, threads in [
        ("one at a time", 0),
        ("together", 1),
        ("together, in the batches of 16 cores", 16),
    ]:
        vars(single.pipeline)["scheduler"] = Scheduler(1, cpu_limits(max(1, threads)))
        sample = lines if threads else lines[:200]
        for beam_size in (1, 5):
            spent.clear()
            start = time.perf_counter()
            with patch.object(_Session, "run", timed):
                found = (
                    single.translate_batch(sample, beam_size=beam_size)
                    if threads
                    else [single.translate(line, beam_size=beam_size) for line in sample]
                )
            total = time.perf_counter() - start
            work = sum(
                _multiply_adds(single, shortlist, ids, 1 + beam_size * len(result.tokens))
                for ids, result in zip(single.pipeline.encode(sample), found, strict=True)
            )
            parts = spent["encoder"], spent["step"], total - spent.total(), work / peak
            row(name, beam_size, *(f"{part / total:.0%}" for part in parts))


def _multiply_adds(translator: Translator, shortlist: Shortlist, source: list[int], rows: int) -> int:
    sizes = translator.bundle.spec.architecture
    embedding, encoder, decoder, head = (
        sizes[key] for key in ("source_embedding", "encoder_size", "decoder_size", "target_embedding")
    )
    columns = shortlist.for_lines(np.array([source])).size
    per_position = 8 * encoder * (embedding + encoder) + 2 * encoder * (decoder + head) + embedding * head
    per_row = 4 * decoder * decoder + (decoder + head) * len(source) + head * (decoder + columns)
    return len(source) * per_position + rows * per_row
