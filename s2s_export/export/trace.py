"""Traces PyTorch modules into ONNX."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx_ir as ir
import onnxscript.optimizer
import torch

from s2s_export.bundle import contract
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import IR_VERSION, OPSET, SMALL_TENSOR, graph_input, tidy
from s2s_export.export.passes.head import find_head
from s2s_export.model.graphs import EncoderGraph, StepGraph
from s2s_export.text.tokenizers import UNKNOWN

Axes = dict[str, dict[int, str]]
"""Each input or output, in order, has the names of its dynamic axes."""


@torch.no_grad()
def trace_graphs(encoder: EncoderGraph, step: StepGraph) -> Graphs:
    # Every example size is above 1, because the tracer would take 1 for a constant.
    source, lengths = torch.full((2, 5), UNKNOWN), torch.tensor([5, 3])
    state, memory = encoder(source, lengths)
    tokens, parents = torch.full((2, 3), UNKNOWN), torch.zeros(2, 3, dtype=torch.int64)
    rows, by_source, source_last = (
        {0: "batch", 1: "beam"},
        {0: "batch", 1: "source"},
        {0: "batch", 2: "source"},
    )
    additive = encoder.encoder.memory is not None and encoder.encoder.memory.additive
    memory_axes = [by_source if additive else source_last, by_source, source_last][: len(memory)]
    remembered = dict(zip(contract.MEMORY, memory_axes, strict=False))

    inputs = {contract.SOURCE: by_source, contract.LENGTHS: {0: "batch"}}
    encoder_model = trace(encoder, (source, lengths), inputs, {contract.STATE: {0: "batch"}} | remembered)

    inputs = {contract.TOKENS: rows, contract.PARENTS: rows, contract.COUNT: {}}
    inputs |= {contract.STATE: {0: "old_batch", 1: "old_beam"}} | remembered
    outputs = {contract.next_name(contract.STATE): rows}
    outputs |= dict.fromkeys([contract.LOG_PROBS, contract.CANDIDATES], rows | {2: "count"})
    outputs |= {contract.ATTENTION: rows | {2: "source"}} if memory else {}
    step_model = trace(
        step, (tokens, parents, torch.tensor([2]), state.repeat(2, 3, 1), memory), inputs, outputs
    )
    # The tracer unwraps `count` and wraps it again, which would add three nodes to each step.
    find_head(step_model).top_k.replace_input_with(1, graph_input(step_model, contract.COUNT))
    return Graphs(encoder_model, step_model)


def trace(module: torch.nn.Module, example: tuple[Any, ...], inputs: Axes, outputs: Axes) -> ir.Model:
    flat = (dict.fromkeys(axes, torch.export.Dim.DYNAMIC) or None for axes in inputs.values())
    dynamic = tuple([next(flat) for _ in it] if isinstance(it, list) else next(flat) for it in example)
    names: dict[str, Any] = {"input_names": list(inputs), "output_names": list(outputs)}
    with _quiet():
        program = torch.onnx.export(
            module,
            example,
            **names,
            dynamic_shapes=dynamic,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model: ir.Model = program.model
    model.ir_version = IR_VERSION
    onnxscript.optimizer.optimize_ir(model, should_fold=_leave_weights)
    tidy(model)
    ports = [*model.graph.inputs, *model.graph.outputs]
    for value, axes in zip(ports, [*inputs.values(), *outputs.values()], strict=True):
        assert value.shape is not None
        value.shape = ir.Shape([axes.get(axis, size) for axis, size in enumerate(value.shape)])
    return model


def _leave_weights(node: ir.Node) -> bool | None:
    """Weights stay as the run has them, so one file serves both. ONNX Runtime folds the rest as it loads."""
    tensors = (value.const_value for value in node.inputs if value is not None)
    return False if any(tensor is not None and tensor.size > SMALL_TENSOR for tensor in tensors) else None


@contextmanager
def _quiet() -> Iterator[None]:
    """Silences the exporter's remarks on its own deprecations and on the absence of torchvision."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="(?!s2s_)")  # those that our own calls cause still show
            yield
    finally:
        logger.setLevel(level)
