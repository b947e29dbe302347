"""Small layers that the encoder and the decoder share."""

import torch
from torch import Tensor, nn

from s2s_export.model.config import Activation, ModelConfig
from s2s_export.runtime.backends.torchscript import is_scripting


class Dropout(nn.Module):
    """Dropout at a rate in 256ths. A CPU makes random numbers slowly, so each value gets only one byte."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped_bytes = min(255, round(rate * 256))

    def forward(self, values: Tensor) -> Tensor:
        if not is_scripting():  # noqa: SIM102  (TorchScript skips only this exact form)
            if self.training and self.dropped_bytes > 0:
                return self._drop(values)
        return values

    def _drop(self, values: Tensor) -> Tensor:
        words = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: values.numel()].view(values.shape).to(values.dtype)
        return values * draws.ge_(self.dropped_bytes).mul_(256 / (256 - self.dropped_bytes))


class Embedding(nn.Module):
    def __init__(self, vocabulary: int, width: int, config: ModelConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(vocabulary, width) * width**-0.5)
        self.scale = float(config.embedding_scale)
        self.dropout = Dropout(config.dropout)

    def forward(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.dropout(nn.functional.embedding(ids, self.weight) * self.scale)
        return embedded


def activation(name: Activation) -> nn.Module:
    return {"none": nn.Identity, "tanh": nn.Tanh, "relu": nn.ReLU}[name]()
