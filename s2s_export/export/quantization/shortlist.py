"""Restricts the int8 output layer to a shortlist of likely tokens for each line."""

import sys

import numpy as np
import onnx_ir as ir
import torch

from s2s_export.bundle import contract
from s2s_export.bundle.manifest import ShortlistSize
from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import FLOAT, INT, Editor, constant_input, replace, tidy
from s2s_export.export.passes.head import find_head
from s2s_export.export.quantization.calibration import calibration_pairs, forced_batches
from s2s_export.export.quantization.int8 import INT8_MATMUL, quantize_weight
from s2s_export.runtime.backends.protocol import Floats
from s2s_export.runtime.backends.shortlist import Shortlist
from s2s_export.text.tokenizers import END, PAD

_MAX_FITTED_LINES = 500
_RIDGE = 0.05


def useful_shortlists(job: Job) -> list[ShortlistSize]:
    """A lexicon that was rebuilt from a bundle has counts only for that bundle's common tokens."""
    if not (lexicon := job.run.lexicon()):
        return []
    most = min(len(job.run.target) // job.config.min_shortlist_ratio, int(lexicon["counts"].count_nonzero()))
    return [size for size in job.config.shortlists if size.common <= most]


def restrict_to_shortlist(graphs: Graphs, job: Job, size: ShortlistSize) -> Graphs:
    graphs, banned = graphs.clone(), job.run.spec.banned_ids
    lexicon = {name: tensor.numpy() for name, tensor in job.run.lexicon().items()}
    by_frequency = np.argsort(-lexicon["counts"], kind="stable")
    shared = np.append(END, by_frequency[~np.isin(by_frequency, [END, *banned])])[: size.common]
    likely = np.where(np.isin(lexicon["likely"], [*shared, *banned]), PAD, lexicon["likely"])
    padding_last = np.argsort(likely == PAD, axis=1, kind="stable")
    graphs.shortlist = Shortlist(
        shared, np.take_along_axis(likely, padding_last, axis=1)[:, : size.per_token]
    )
    _restrict_output(graphs, shared, *_fit_rest(job, graphs.shortlist))
    for model in graphs:
        tidy(model)
    return graphs


@torch.no_grad()
def _fit_rest(job: Job, shortlist: Shortlist) -> tuple[Floats, float]:
    """Returns the weight [features] and bias of a logit that predicts the log-sum-exp of all unlisted tokens.

    Without it, their probability would go to the listed tokens, and most where the model is least sure.
    """
    all_features, all_rests, projection = [], [], job.model.projection()
    for source, lengths, target in forced_batches(job.run, calibration_pairs(job.run)[:_MAX_FITTED_LINES]):
        features = job.model(source, lengths, target)  # [batch, time, features]
        listed = torch.from_numpy(shortlist.for_lines(source.numpy()))[:, None].expand(-1, target.size(1), -1)
        rests = torch.nn.functional.linear(features, *projection).scatter(2, listed, -torch.inf).logsumexp(2)
        all_features.append(features[target != PAD])
        all_rests.append(rests[target != PAD])

    features, rests = torch.cat(all_features).double(), torch.cat(all_rests).double()
    centred = features - features.mean(0)
    # The ridge pulls a small sample's fit towards a constant.
    ridge = (_RIDGE * centred.var(0).sum() + 1e-6) * torch.eye(centred.size(1))
    weight = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ rests)
    return weight.float().numpy(), float(rests.mean() - features.mean(0) @ weight)


def _restrict_output(graphs: Graphs, shared: np.ndarray, rest_weight: Floats, rest_bias: float) -> None:
    """Makes the encoder pick each line's columns once, and pass them to the step as memory.

    Every list begins with the `shared` ids, whose columns are one MatMul for the whole batch.
    One more column comes last. It stands for all other tokens in the softmax, and is never a candidate.
    """
    head, encoder, step = find_head(graphs.step), Editor(graphs.encoder.graph), Editor(graphs.step.graph)
    layer = head.output_layer
    activations, weight, scales = layer.inputs[0], constant_input(layer, 1), constant_input(layer, 3)
    scale, zero = constant_input(layer, 2), constant_input(layer, 4)
    # An all-zero bias has been optimized away. Lists are padded with a banned token, which the bans mask.
    bias = head.bans + (constant_input(layer, 6) if any(layer.inputs[6:]) else 0)
    shared_logits = step.op(
        INT8_MATMUL, activations, weight[:, shared], scale, scales[shared], zero, None, bias[shared]
    )

    rest_column, rest_scale = quantize_weight(rest_weight[:, None])
    # Without a zero point or scaling, ONNX Runtime multiplies one row without repacking the columns,
    # which would be most of the work. So both move into the scales and the bias.
    weight, scales = np.hstack([weight, rest_column]), np.append(scales, rest_scale) * scale
    offsets = float(zero) * weight.sum(0, dtype=np.float64) * scales
    bias = (np.append(bias, [np.float64(rest_bias)]) - offsets).astype(np.float32)

    def as_memory(name: str, value: ir.Value, dtype: ir.DataType, *axes: int | str) -> ir.Value:
        fed = ir.val(name, dtype, ["batch", *axes])
        value.name, value.type, value.shape = name, fed.type, fed.shape
        graphs.encoder.graph.outputs.append(value)
        graphs.step.graph.inputs.append(fed)
        return fed

    graphs.encoder.graph.inputs.append(listed := ir.val(contract.SHORTLIST, INT, ["batch", "shortlist"]))
    with_rest = encoder.op("Pad", listed, [0, 0, 0, 1], np.int64(len(bias) - 1))
    own = encoder.op("Slice", with_rest, [len(shared)], [sys.maxsize], [1])
    row = encoder.op("Unsqueeze", own, [1])
    columns = encoder.op("Transpose", encoder.op("Gather", weight.T, own), perm=[0, 2, 1])
    ids = as_memory("output_ids", with_rest, INT, "columns")
    own_weight = as_memory("output_weights", columns, ir.DataType.INT8, len(weight), "own_columns")
    own_scales = as_memory("output_scales", encoder.op("Gather", scales, row), FLOAT, 1, "own_columns")
    own_bias = as_memory("output_bias", encoder.op("Gather", bias, row), FLOAT, 1, "own_columns")

    sums = step.op("Cast", step.op("MatMulInteger", activations, own_weight), to=FLOAT)
    own_logits = step.op("Add", step.op("Mul", sums, own_scales), own_bias)
    log_probs = step.op("LogSoftmax", step.op("Concat", shared_logits, own_logits, axis=2))
    best, places = step.ops(2, "TopK", step.op("Slice", log_probs, [0], [-1], [2]), head.top_k.inputs[1])
    replace(head.top_k.outputs[0], best)
    replace(head.top_k.outputs[1], step.op("GatherND", ids, step.op("Unsqueeze", places, [3]), batch_dims=1))
