"""Attention, in two halves: the memory, made once for each line, and the lookup at each step.

A memory is [keys, values [batch, source, context], mask [batch, 1, source]]. A query's second axis is the
beam in decoding and time in training, so nothing is copied for either.
"""

import torch
from torch import Tensor, nn

from s2s_export.bundle.contract import MASKED
from s2s_export.model.config import ModelConfig


class MemoryBuilder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, context = config.encoder_width, config.context_width
        projected = config.head == "bottleneck"
        self.additive = config.attention == "additive"
        self.scale = float(config.attention_scale)
        self.appends_embedding = config.lexical_values and not projected
        self.masked = MASKED
        self.key = nn.Identity() if config.attention == "dot" else nn.Linear(width, config.key_width, False)
        self.value = nn.Linear(width, context, bias=False) if projected else nn.Identity()
        adds_embedding = config.lexical_values and projected
        self.lexical_value = nn.Linear(config.source_embedding, context, False) if adds_embedding else None

    def forward(self, outputs: Tensor, embedded: Tensor, real: Tensor) -> list[Tensor]:
        """Takes outputs [batch, source, width], embedded [source, batch, embedding], real [batch, source, 1].

        Keys are [batch, source, size] for additive attention, and [batch, size, source] for the others.
        """
        keys = self.key(outputs)
        if not self.additive:
            keys = (keys * self.scale).transpose(1, 2)
        values = self.value(outputs)
        if self.lexical_value is not None:
            values = values + self.lexical_value(embedded).transpose(0, 1)
        if self.appends_embedding:
            values = torch.cat([values, embedded.transpose(0, 1)], -1)
        return [keys, values, ((1 - real) * self.masked).transpose(1, 2)]


class DotScores(nn.Module):
    def forward(self, query: Tensor, keys: Tensor) -> Tensor:
        return query @ keys


class AdditiveScores(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        size = config.key_width
        self.query = nn.Linear(config.decoder_size, size)
        self.vector = nn.Parameter(torch.empty(size).uniform_(-(size**-0.5), size**-0.5))
        self.scale = float(config.attention_scale)

    def forward(self, query: Tensor, keys: Tensor) -> Tensor:
        energy = self.query(query).unsqueeze(2) + keys.unsqueeze(1)  # [batch, query, source, size]
        scores: Tensor = energy.tanh() @ (self.vector * self.scale)
        return scores


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.scores = AdditiveScores(config) if config.attention == "additive" else DotScores()

    def forward(self, query: Tensor, memory: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Maps query [batch, query, size] to [batch, query, context] and weights [batch, query, source]."""
        keys, values, mask = memory
        weights = torch.softmax(self.scores(query, keys) + mask, -1)
        return weights @ values, weights
