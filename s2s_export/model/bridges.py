"""From the encoder to the decoder's first state.

Each takes outputs [batch, source, width], `real` [batch, source, 1] (1 on tokens, 0 on padding), and
the final states, layer by layer and part by part, each [batch, 1, width]. It returns the decoder's
parts in the same order.
"""

import torch
from torch import Tensor, nn

from s2s_export.model.config import ModelConfig
from s2s_export.model.layers import activation


class CopyBridge(nn.Module):
    def forward(self, outputs: Tensor, real: Tensor, finals: list[Tensor]) -> list[Tensor]:
        return finals


class LinearBridge(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.kind: str = config.bridge
        self.encoder_parts = 2 if config.source_cell == "lstm" else 1
        width = config.encoder_width * (config.encoder_layers if config.bridge == "joint" else 1)
        parts = config.decoder_layers * config.state_parts
        self.linears = nn.ModuleList(nn.Linear(width, config.decoder_size) for _ in range(parts))
        self.activation = activation(config.bridge_activation)

    def forward(self, outputs: Tensor, real: Tensor, finals: list[Tensor]) -> list[Tensor]:
        if self.kind == "mean":
            finals = [(outputs * real).sum(1, keepdim=True) / real.sum(1, keepdim=True)]
        elif self.kind == "top":
            finals = [finals[-self.encoder_parts]]
        elif self.kind == "joint":
            finals = [torch.cat(finals[part :: self.encoder_parts], -1) for part in range(self.encoder_parts)]
        state: list[Tensor] = []
        for index, linear in enumerate(self.linears):
            state.append(self.activation(linear(finals[index % len(finals)])))
        return state


def build_bridge(config: ModelConfig) -> nn.Module:
    return CopyBridge() if config.bridge == "copy" else LinearBridge(config)
