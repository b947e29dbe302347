"""A weight as the product of two thin ones, which are as close to it as can be on its usual inputs."""

import numpy as np
import onnx_ir as ir
import torch

from s2s_export.export.passes.editing import Editor, constant_input, replace

_DAMPING = 0.02
"""Of the inputs' mean energy, granted to each direction: other text has inputs that a sample lacks."""
_TINY = 1e-12


def matrix_of(node: ir.Node) -> np.ndarray:
    """What a product or a fused layer multiplies its input by: [inputs, outputs]."""
    weight = constant_input(node, 1)
    return weight if node.op_type == "MatMul" else weight.reshape(-1, weight.shape[2]).T


class Spectrum:
    def __init__(self, matrix: np.ndarray, moments: np.ndarray, sensitivity: np.ndarray) -> None:
        """matrix [inputs, outputs], moments [inputs, inputs], and what each output's error costs."""
        self._scales = torch.tensor(sensitivity + _DAMPING * sensitivity.mean() + _TINY).sqrt()
        self._matrix, second = torch.tensor(matrix) * self._scales, torch.tensor(moments).double()
        damping = (_DAMPING * second.diag().mean() + _TINY) * torch.eye(len(second))
        whitened = torch.linalg.cholesky(second + damping).T.float() @ self._matrix
        _, self._sizes, self._directions = torch.linalg.svd(whitened, full_matrices=False)
        self.errors: np.ndarray = self._sizes.square().flip(0).cumsum(0).flip(0).numpy() + _TINY
        """By rank, the weighted squared error of the outputs."""

    def factors(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """[inputs, rank] and [rank, outputs]."""
        # Int8 loses least if both take an equal share of each size, and a rotation evens out the units.
        rotation = torch.linalg.qr(torch.randn(rank, rank, generator=torch.Generator().manual_seed(0))).Q
        directions, shares = self._directions[:rank], (self._sizes[:rank, None] + _TINY).sqrt()
        first, second = rotation @ (directions / shares), rotation @ (directions * shares)
        return (self._matrix @ first.T).numpy(), (second / self._scales).numpy()


def factor(graph: ir.Graph, node: ir.Node, first: np.ndarray, second: np.ndarray) -> None:
    editor = Editor(graph)
    thin = editor.op("MatMul", node.inputs[0], first)
    if node.op_type == "MatMul":
        replace(node.outputs[0], editor.op("MatMul", thin, second))
    else:
        node.replace_input_with(0, thin)
        node.replace_input_with(
            1, editor.constant(second.T.reshape(len(constant_input(node, 1)), -1, len(second)))
        )
