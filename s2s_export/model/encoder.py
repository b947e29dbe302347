"""From source ids to the decoder's first state and the memory that attention reads."""

import torch
from torch import Tensor, nn

from s2s_export.model.attention import MemoryBuilder
from s2s_export.model.bridges import build_bridge
from s2s_export.model.cells import recurrent_layers
from s2s_export.model.config import ModelConfig
from s2s_export.model.layers import Dropout, Embedding


class Encoder(nn.Module):
    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__()
        widths = [config.source_embedding] + [config.encoder_width] * (config.encoder_layers - 1)
        self.embedding = Embedding(vocabulary, config.source_embedding, config)
        self.layers = recurrent_layers(config.source_cell, widths, config.encoder_size, config.bidirectional)
        normalises = config.encoder_norm and (config.attention != "none" or config.bridge == "mean")
        self.norm = nn.LayerNorm(config.encoder_width) if normalises else nn.Identity()
        self.dropout = Dropout(config.dropout)
        self.bridge = build_bridge(config)
        self.memory = MemoryBuilder(config) if config.attention != "none" else None
        self.first_feed_width = config.feed_width if config.input_feeding else 0

    def forward(self, source: Tensor, lengths: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Maps source [batch, source] and lengths [batch] to state parts [batch, 1, size] and the memory."""
        embedded = self.embedding(source.transpose(0, 1))  # [source, batch, embedding]
        outputs = embedded
        finals: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            outputs, parts = layer(self.dropout(outputs) if index > 0 else outputs, lengths)
            for part in parts:
                finals.append(part.transpose(0, 1).flatten(1).unsqueeze(1))  # forward joined with backward
        outputs = self.dropout(self.norm(outputs.transpose(0, 1)))

        positions = torch.arange(source.size(1), device=source.device)
        real = (positions < lengths.unsqueeze(1)).to(outputs.dtype).unsqueeze(2)
        state: list[Tensor] = self.bridge(outputs, real, finals)
        if self.first_feed_width > 0:
            state.append(outputs.new_zeros([source.size(0), 1, self.first_feed_width]))
        if self.memory is None:
            return state, []
        return state, self.memory(outputs, embedded, real)
