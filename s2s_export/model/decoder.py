"""The decoder: one step at a time, or a whole known target at once where the wiring allows."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from s2s_export.model.attention import Attention
from s2s_export.model.cells import Recurrent, recurrent_layers
from s2s_export.model.config import ModelConfig
from s2s_export.model.heads import Bottleneck, JoinedFeatures
from s2s_export.model.layers import Dropout, Embedding


class Decoder(nn.Module):
    if TYPE_CHECKING:  # TorchScript would try to resolve this
        layers: Iterable[Recurrent]

    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__()
        widths = [config.target_embedding] + [config.decoder_size] * (config.decoder_layers - 1)
        gates = (4 if config.cell == "lstm" else 3) * config.decoder_size
        self.embedding = Embedding(vocabulary, config.target_embedding, config)
        self.layers = recurrent_layers(config.cell, widths, config.decoder_size, bidirectional=False)
        # The first cell reads [embedding; feed]. Kept apart, the embedding's share can become a table.
        self.feed_gates = nn.Linear(config.feed_width, gates, bias=False) if config.feed_width else None
        self.attention = Attention(config) if config.attention != "none" else None
        self.head = Bottleneck(config) if config.head == "bottleneck" else JoinedFeatures(config)
        self.dropout = Dropout(config.dropout)
        self.parts = config.state_parts
        self.query_layer = config.decoder_layers - 1 if config.query_layer == "top" else 0
        self.attends_first = config.order == "attend_first"
        self.input_feeding = config.input_feeding
        self.feeds_features = config.head == "bottleneck"

    def forward(
        self, embedded: Tensor, state: list[Tensor], memory: list[Tensor]
    ) -> tuple[Tensor, list[Tensor], Tensor | None]:
        """Takes one step on embedded [batch, beam, embedding] and state parts [batch, beam, size].

        Returns features [batch, beam, features], the next state and attention [batch, beam, source].
        """
        context: Tensor | None = None
        weights: Tensor | None = None
        if self.attention is not None and self.attends_first:
            context, weights = self.attention(state[self.query_layer * self.parts], memory)
        feed = state[-1] if self.input_feeding else context

        hidden = embedded
        next_state: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            gates = layer.input_gates(self.dropout(hidden) if index > 0 else hidden)
            if self.feed_gates is not None and feed is not None and index == 0:
                gates = gates + self.feed_gates(feed)
            parts = layer.step(gates, state[index * self.parts : (index + 1) * self.parts])
            next_state.extend(parts)
            hidden = parts[0]

        if self.attention is not None and not self.attends_first:
            context, weights = self.attention(next_state[self.query_layer * self.parts], memory)
        features = self.head(self.dropout(hidden), context, embedded)
        if self.input_feeding:
            next_state.append(features if context is None or self.feeds_features else context)
        return features, next_state, weights

    def run_known(self, embedded: Tensor, state: list[Tensor], memory: list[Tensor]) -> Tensor:
        """Returns features [batch, time, features] for inputs [batch, time, embedding] all at once."""
        if self.feed_gates is not None:  # each step needs the attention of the one before
            steps = []
            for inputs in embedded.split(1, dim=1):
                features, state, _ = self(inputs, state, memory)
                steps.append(features)
            return torch.cat(steps, 1)
        hidden = query = embedded
        for index, layer in enumerate(self.layers):
            parts = state[index * self.parts : (index + 1) * self.parts]
            hidden = layer.run_from(self.dropout(hidden) if index > 0 else hidden, parts)
            query = hidden if index == self.query_layer else query
        context = None if self.attention is None else self.attention(query, memory)[0]
        all_features: Tensor = self.head(self.dropout(hidden), context, embedded)
        return all_features
