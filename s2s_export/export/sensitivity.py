"""How much the loss minds an error in each output of a product."""

import numpy as np
import torch

from s2s_export.export.pairs import forced_batches
from s2s_export.model.run import Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.backend import Floats
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import PAD

_SMALL_BATCHES = DecodeOptions(batch_size=16)
_TELLING_WEIGHTS = 8


class Sensitivity:
    """Each weight row's squared gradients. A row is known by its first values, which no pass changes."""

    @torch.enable_grad()
    def __init__(self, run: Run, model: Seq2Seq, pairs: list[tuple[str, str]]) -> None:
        weights = [
            weight
            for name, weight in model.named_parameters()
            if weight.ndim == 2 and "embedding" not in name
        ]
        sums = [torch.zeros(len(weight)) for weight in weights]
        for source, lengths, target in forced_batches(run, pairs, _SMALL_BATCHES):
            total = model.forced_log_probs(source, lengths, target)[target != PAD].sum()
            gradients = torch.autograd.grad(total, weights, materialize_grads=True)
            for row_sums, gradient in zip(sums, gradients, strict=True):
                row_sums += gradient.square().sum(1)
        self._by_row = {
            _key(row): value
            for weight, row_sums in zip(weights, sums, strict=True)
            for row, value in zip(weight.detach().numpy(), row_sums.tolist(), strict=True)
        }

    def of(self, matrix: Floats) -> Floats:
        """[outputs] for a graph's matrix [inputs, outputs]. All alike, unless it has the model's rows."""
        found = [self._by_row.get(_key(column)) for column in matrix.T]
        return np.ones(len(found), np.float32) if None in found else np.array(found, np.float32)


def _key(row: Floats) -> bytes:
    return row[:_TELLING_WEIGHTS].tobytes()
