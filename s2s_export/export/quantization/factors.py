"""Approximates a weight by two thin factors, so that the errors that matter to the loss are smallest."""

from typing import cast

import numpy as np
import onnx_ir as ir
import torch

from s2s_export.export.config import Job
from s2s_export.export.passes.editing import Editor, constant_input
from s2s_export.export.quantization.calibration import forced_batches
from s2s_export.runtime.backends.protocol import Floats
from s2s_export.text.tokenizers import PAD

_DAMPING = 0.02
"""Each direction gets this share of the inputs' mean energy, because other text has other inputs."""
_TINY = 1e-12


class Spectrum:
    def __init__(self, matrix: np.ndarray, moments: np.ndarray, sensitivity: np.ndarray) -> None:
        """Takes matrix [inputs, outputs], the inputs' second moments and the cost of each output's error."""
        self._scales = torch.tensor(sensitivity + _DAMPING * sensitivity.mean() + _TINY).sqrt()
        self._matrix, second = torch.tensor(matrix) * self._scales, torch.tensor(moments).double()
        damping = (_DAMPING * second.diag().mean() + _TINY) * torch.eye(len(second))
        whitened = torch.linalg.cholesky(second + damping).T.float() @ self._matrix
        _, self._sizes, self._directions = torch.linalg.svd(whitened, full_matrices=False)
        self.errors: np.ndarray = self._sizes.square().flip(0).cumsum(0).flip(0).numpy() + _TINY
        """For each rank, this is the weighted squared error of the outputs."""

    def factors(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns matrices [inputs, rank] and [rank, outputs]."""
        # Int8 loses least if both take an equal share of each singular value, and a rotation evens them out.
        rotation = torch.linalg.qr(torch.randn(rank, rank, generator=torch.Generator().manual_seed(0))).Q
        directions, shares = self._directions[:rank], (self._sizes[:rank, None] + _TINY).sqrt()
        first, second = rotation @ (directions / shares), rotation @ (directions * shares)
        return (self._matrix @ first.T).numpy(), (second / self._scales).numpy()


class Sensitivity:
    """The summed squared gradients of each row of the model's weights."""

    @torch.enable_grad()
    def __init__(self, job: Job, pairs: list[tuple[str, str]]) -> None:
        weights = [
            it for name, it in job.model.named_parameters() if it.ndim == 2 and "embedding" not in name
        ]
        sums = [torch.zeros(len(weight)) for weight in weights]
        for source, lengths, target in forced_batches(job.run, pairs, 16):
            total = job.model.forced_log_probs(source, lengths, target)[target != PAD].sum()
            gradients = torch.autograd.grad(total, weights, materialize_grads=True)
            sums = [it + gradient.square().sum(1) for it, gradient in zip(sums, gradients, strict=True)]
        rows = (_key(row) for weight in weights for row in weight.detach().numpy())
        self._by_row = dict(zip(rows, torch.cat(sums).tolist(), strict=True))

    def of(self, matrix: Floats) -> Floats:
        """Returns [outputs] for a graph's matrix [inputs, outputs], or ones if it lacks the model's rows."""
        found = [self._by_row.get(_key(column)) for column in matrix.T]
        return np.ones(len(found), np.float32) if None in found else np.array(found, np.float32)


def _key(row: Floats) -> bytes:
    return row[:8].tobytes()  # no pass changes a row's first values


def matrix_of(node: ir.Node) -> np.ndarray:
    """Returns the matrix [inputs, outputs] that a MatMul or an LSTM multiplies its input by."""
    weight = constant_input(node, 1)
    return weight if node.op_type == "MatMul" else weight.reshape(-1, weight.shape[2]).T


def factorize(node: ir.Node, first: np.ndarray, second: np.ndarray) -> None:
    editor = Editor(cast(ir.Graph, node.graph))
    if node.op_type == "LSTM":
        second = second.T.reshape(len(constant_input(node, 1)), -1, len(second))
    node.replace_input_with(0, editor.op("MatMul", node.inputs[0], first))
    node.replace_input_with(1, editor.constant(second))
