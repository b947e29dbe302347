"""From the decoder's state to features, and the one linear map from features to logits."""

from collections.abc import Iterable
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from s2s_export.model.config import ModelConfig
from s2s_export.model.layers import Dropout, activation


class JoinedFeatures(nn.Module):
    """The state, joined with the context and the embedding where the head reads them."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        attends = config.attention != "none"
        self.reads_embedding = attends and config.head == "linear"
        # With attend_first the context has been through the cell, so a stack reads the state alone.
        self.reads_context = attends and (config.head == "linear" or config.order == "cell_first")
        self.width = config.decoder_size + (config.context_width if self.reads_context else 0)
        self.width += config.target_embedding if self.reads_embedding else 0

    def forward(self, hidden: Tensor, context: Tensor | None, embedded: Tensor) -> Tensor:
        parts = [hidden]
        if context is not None and self.reads_context:
            parts.append(context)
        if self.reads_embedding:
            parts.append(embedded)
        return torch.cat(parts, -1)


class Bottleneck(nn.Module):
    """A linear over [state; context], whose context half has already been applied to the values."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.width = config.bottleneck_width
        self.linear = nn.Linear(config.decoder_size, self.width)
        self.norm = nn.LayerNorm(self.width) if config.head_norm else nn.Identity()
        self.activation = activation(config.head_activation)
        self.dropout = Dropout(config.dropout)

    def forward(self, hidden: Tensor, context: Tensor | None, embedded: Tensor) -> Tensor:
        mixed = self.linear(hidden)
        if context is not None:
            mixed = mixed + context
        features: Tensor = self.dropout(self.activation(self.norm(mixed)))
        return features


class OutputLayers(nn.Module):
    def __init__(self, config: ModelConfig, width: int, vocabulary: int) -> None:
        super().__init__()
        widths = [width, 2 * width, 4 * width, vocabulary] if config.head == "stack" else [width, vocabulary]
        shapes = [] if config.tie_embedding else pairwise(widths)
        self.linears = nn.ModuleList(nn.Linear(*shape) for shape in shapes)
        self.tied_bias = nn.Parameter(torch.zeros(vocabulary)) if config.tie_embedding else None

    def folded(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the weight [vocabulary, features] and bias [vocabulary] of all the linears as one."""
        if self.tied_bias is not None:
            return embedding, self.tied_bias
        first, *rest = cast(Iterable[nn.Linear], self.linears)
        weight, bias = first.weight, first.bias
        for layer in rest:
            weight, bias = layer.weight @ weight, layer(bias)
        return weight, bias
