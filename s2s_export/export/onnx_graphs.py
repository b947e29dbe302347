"""The two graphs, traced from PyTorch into ONNX."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import onnx_ir as ir
import onnxscript.optimizer
import torch

from s2s_export.export.passes.editing import IR_VERSION, OPSET, SMALL_TENSOR, tidy
from s2s_export.export.passes.fp16 import halve_precision
from s2s_export.export.passes.parents import multiply_before_reordering
from s2s_export.export.passes.tables import look_up_products
from s2s_export.export.passes.values import project_values
from s2s_export.model.graphs import EncoderGraph, StepGraph
from s2s_export.runtime.torch_backend import MEMORY_NAMES
from s2s_export.text.tokenizers import UNKNOWN

_ANY = torch.export.Dim.DYNAMIC


class Graphs(NamedTuple):
    encoder: ir.Model
    step: ir.Model

    def clone(self) -> Graphs:
        return Graphs(self.encoder.clone(), self.step.clone())

    def named(self, files: tuple[str, str]) -> dict[str, ir.Model]:
        return dict(zip(files, self, strict=True))

    def projected(self, head_offset: int | None) -> Graphs:
        """A copy with a wide context's products moved to the values."""
        graphs = self.clone()
        project_values(graphs.encoder.graph, graphs.step.graph, head_offset)
        for model in graphs:
            tidy(model)
        return graphs

    def reordering_late(self) -> Graphs:
        """A copy with a wide state's products moved to its parents."""
        graphs = self.clone()
        multiply_before_reordering(graphs.step.graph)
        tidy(graphs.step)
        return graphs

    def with_distribution(self) -> Graphs:
        """A copy whose step can also return the whole log-softmax, which costs nothing unless asked for."""
        graphs = self.clone()
        [whole] = next(node for node in graphs.step.graph if node.op_type == "LogSoftmax").outputs
        whole.name, whole.dtype, whole.shape = (
            "distribution",
            ir.DataType.FLOAT,
            ir.Shape(["batch", "beam", "vocabulary"]),
        )
        graphs.step.graph.outputs.append(whole)
        return graphs

    def in_fp16(self) -> Graphs:
        graphs = self.clone()
        for model in graphs:
            halve_precision(model.graph)
            tidy(model)
        return graphs


@torch.no_grad()
def trace_graphs(encoder: EncoderGraph, step: StepGraph) -> Graphs:
    # Example sizes are all above 1, which the tracer would take for a constant.
    source, lengths = torch.full((2, 5), UNKNOWN), torch.tensor([5, 3])
    state, memory = encoder(source, lengths)
    tokens, parents = torch.full((2, 3), UNKNOWN), torch.zeros(2, 3, dtype=torch.int64)
    rows = {0: "batch", 1: "beam"}
    by_source = {0: "batch", 1: "source"}
    source_last = {0: "batch", 2: "source"}
    additive = encoder.encoder.memory is not None and encoder.encoder.memory.additive
    memory_axes = [by_source if additive else source_last, by_source, source_last][: len(memory)]
    remembered = dict(zip(MEMORY_NAMES, memory_axes, strict=False))
    return Graphs(
        _trace(
            encoder,
            (source, lengths),
            {"source": by_source, "lengths": {0: "batch"}},
            {"state": {0: "batch"}} | remembered,
        ),
        _trace(
            step,
            (tokens, parents, torch.tensor([2]), state.repeat(2, 3, 1), memory),
            {"tokens": rows, "parents": rows, "count": {}, "state": {0: "old_batch", 1: "old_beam"}}
            | remembered,
            {"next_state": rows, "log_probs": rows | {2: "count"}, "candidates": rows | {2: "count"}}
            | ({"attention": rows | {2: "source"}} if memory else {}),
        ),
    )


Axes = dict[str, dict[int, str]]
"""For each input or output, in order, the names of its dynamic axes."""


def _trace(module: torch.nn.Module, example: tuple[Any, ...], inputs: Axes, outputs: Axes) -> ir.Model:
    flat = (dict.fromkeys(axes, _ANY) or None for axes in inputs.values())
    dynamic = tuple(
        [next(flat) for _ in value] if isinstance(value, list) else next(flat) for value in example
    )
    with _quiet():
        program = torch.onnx.export(
            module,
            example,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=dynamic,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model: ir.Model = program.model
    model.ir_version = IR_VERSION
    onnxscript.optimizer.optimize_ir(model, should_fold=_leave_weights)
    for node in model.graph:
        if node.op_type == "TopK":  # the tracer unwraps `count` and wraps it again, at three nodes a step
            node.replace_input_with(1, model.graph.inputs[list(inputs).index("count")])
    look_up_products(model.graph)
    tidy(model)
    for value, axes in zip(
        [*model.graph.inputs, *model.graph.outputs], [*inputs.values(), *outputs.values()], strict=True
    ):
        assert value.shape is not None
        value.shape = ir.Shape([axes.get(axis, size) for axis, size in enumerate(value.shape)])
    return model


def _leave_weights(node: ir.Node) -> bool | None:
    """Weights stay as the run has them, so one file serves both. ONNX Runtime folds the rest as it loads."""
    tensors = (value.const_value for value in node.inputs if value is not None)
    return False if any(tensor is not None and tensor.size > SMALL_TENSOR for tensor in tensors) else None


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on its own deprecations, and on torchvision's absence."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="(?!s2s_)")  # those that our own calls cause still show
            yield
    finally:
        logger.setLevel(level)
