"""Small layers that the encoder and the decoder share."""

import torch
from torch import Tensor, nn

from s2s_export.model.config import Activation


class Dropout(nn.Module):
    """As nn.Dropout, whose Bernoulli draws take twice as long on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = float(rate)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return values
        return values * torch.rand_like(values).ge_(self.rate).div_(1 - self.rate)


class Embedding(nn.Module):
    def __init__(self, vocabulary: int, width: int, scale: float, dropout: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(vocabulary, width) * width**-0.5)
        self.scale = float(scale)
        self.dropout = Dropout(dropout)

    def forward(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.dropout(nn.functional.embedding(ids, self.weight) * self.scale)
        return embedded


def activation(name: Activation) -> nn.Module:
    return {"none": nn.Identity, "tanh": nn.Tanh, "relu": nn.ReLU}[name]()
