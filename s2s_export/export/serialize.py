"""Writes graphs to files. ONNX graphs keep their large tensors in safetensors files that they point into."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common

from s2s_export.bundle.contract import ENCODER, EXACT, STEP, Graph
from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.export.passes.editing import (
    SMALL_TENSOR,
    Editor,
    array_of,
    producer_of,
    replace,
    tidy,
    to_bytes,
)
from s2s_export.run.tensors import compact, save_tensors, tensor_spans
from s2s_export.runtime.backends.torchscript import compile_to_archive


def write_onnx(
    folder: Path, table: list[tuple[Graph, ir.Model]], parameters: dict[str, torch.Tensor]
) -> None:
    """WEIGHTS holds all `parameters` by name, so that s2s import can rebuild the run."""
    for weights in {WEIGHTS, *(row.weights for row, _ in table if row.weights)}:
        models = {row.file: model.clone() for row, model in table if row.weights == weights}
        _write_weights(folder / weights, models.values(), dict(parameters) if weights == WEIGHTS else {})
        for file, model in models.items():
            common.DeduplicateInitializersPass()(model)  # only the small ones, which stay in the file
            tidy(model)
            (folder / file).write_bytes(to_bytes(model))


def _write_weights(path: Path, models: Iterable[ir.Model], tensors: dict[str, torch.Tensor]) -> None:
    """Adds the models' large tensors to `tensors`, each only once, and points the models into the file."""
    uses = []
    for model in models:
        for value, tensor in _large_tensors(model):
            same = (key for key, it in tensors.items() if it.dtype == tensor.dtype and it.equal(tensor))
            tensors[key := next(same, f"graph.{len(tensors)}")] = tensor
            uses.append((value, key, _store_compactly(model, value, tensor)))
    save_tensors(path, tensors)
    spans = tensor_spans(path)
    for value, key, stored in uses:
        value.const_value = ir.ExternalTensor(
            path.name, *spans[key], stored.dtype, shape=stored.shape, name=str(value.name)
        )


def self_contained(model: ir.Model) -> bytes:
    """Returns the model with its weights inside it."""
    common.DeduplicateHashedInitializersPass()(model)
    for value, tensor in _large_tensors(model):
        value.const_value = _store_compactly(model, value, tensor)
    tidy(model)
    return to_bytes(model)


def _large_tensors(model: ir.Model) -> list[tuple[ir.Value, torch.Tensor]]:
    arrays = [(value, array_of(value)) for value in model.graph.initializers.values()]
    return [(value, torch.tensor(it)) for value, it in arrays if it is not None and it.size > SMALL_TENSOR]


def _store_compactly(model: ir.Model, value: ir.Value, tensor: torch.Tensor) -> Any:
    """Returns the tensor in fp16 if that loses nothing, and then makes the graph widen it as it loads."""
    stored = compact(tensor)
    if stored.dtype != tensor.dtype:
        widened = Editor(model.graph).op("Cast", None, to=ir.DataType.FLOAT)
        replace(value, widened)
        producer_of(widened).replace_input_with(0, value)
        value.type = ir.TensorType(ir.DataType.FLOAT16)
    return ir.tensor(stored.numpy())


def write_torchscript(folder: Path, encoder: torch.nn.Module, step: torch.nn.Module) -> list[Graph]:
    """Writes both archives or neither, and returns their rows."""
    compiled = {ENCODER: compile_to_archive(encoder), STEP: compile_to_archive(step)}
    rows = [
        Graph(file, role, EXACT, "any", "torchscript")
        for file, role in [("encoder.pt", ENCODER), ("decoder.pt", STEP)]
    ]
    for row in rows:
        with (
            zipfile.ZipFile(io.BytesIO(compiled[row.role])) as original,
            zipfile.ZipFile(folder / row.file, "w") as archive,
        ):
            for member in original.namelist():
                if not member.endswith(".debug_pkl"):  # these are optional, and hold this machine's paths
                    archive.writestr(zipfile.ZipInfo(member), original.read(member))
    return rows
