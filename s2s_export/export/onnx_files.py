"""ONNX graphs on disk, with their large tensors in one safetensors file that they point into."""

from pathlib import Path

import onnx_ir as ir
import torch
from onnx_ir.passes import common

from s2s_export.export.passes.editing import SMALL_TENSOR, Editor, producer_of, replace, tidy
from s2s_export.model.weights import compact, save_tensors, tensor_spans


def write_graphs(
    folder: Path, graphs: dict[str, ir.Model], weights: str, known: dict[str, torch.Tensor]
) -> None:
    """`graphs` are by file name. The file `weights` holds all of `known`, and whatever else they need."""
    models = [model.clone() for model in graphs.values()]
    tensors = dict(known)
    uses = []
    for model in models:
        for value in list(model.graph.initializers.values()):
            if value.const_value is not None and value.const_value.size > SMALL_TENSOR:
                tensor = torch.tensor(value.const_value.numpy())
                same = (
                    key
                    for key, other in tensors.items()
                    if other.dtype == tensor.dtype and other.equal(tensor)
                )
                key = next(same, f"graph.{len(tensors)}")
                tensors[key] = tensor
                uses.append((model, value, key, compact(tensor).dtype != tensor.dtype))
    save_tensors(folder / weights, tensors)

    spans = tensor_spans(folder / weights)
    for model, value, key, halved in uses:
        if halved:
            _widen_on_load(model.graph, value)
        assert value.dtype is not None
        shape = ir.Shape(tensors[key].shape)
        value.const_value = ir.ExternalTensor(
            weights, *spans[key], value.dtype, shape=shape, name=str(value.name)
        )
    for model, name in zip(models, graphs, strict=True):
        tidy(model)
        (folder / name).write_bytes(ir.to_proto(model).SerializeToString())


def self_contained(model: ir.Model) -> bytes:
    """With its weights inside it, in fp16 where that loses nothing."""
    common.DeduplicateHashedInitializersPass()(model)
    for value in list(model.graph.initializers.values()):
        if value.const_value is not None and value.const_value.size > SMALL_TENSOR:
            stored = compact(torch.tensor(value.const_value.numpy()))
            if stored.dtype == torch.float16 and value.dtype == ir.DataType.FLOAT:
                _widen_on_load(model.graph, value)
                value.const_value = ir.tensor(stored.numpy())
    tidy(model)
    content: bytes = ir.to_proto(model).SerializeToString()
    return content


def _widen_on_load(graph: ir.Graph, value: ir.Value) -> None:
    widened = Editor(graph).op("Cast", None, to=ir.DataType.FLOAT)
    replace(value, widened)
    producer_of(widened).replace_input_with(0, value)
    value.type = ir.TensorType(ir.DataType.FLOAT16)
