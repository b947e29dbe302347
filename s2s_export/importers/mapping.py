"""Foreign weights under our names. Each method fills one part of the model family."""

from collections.abc import Callable

import torch
from torch import Tensor

from s2s_export.importers.checkpoint import CheckpointReader
from s2s_export.model.config import Cell, ModelConfig

GATES: dict[Cell, int] = {"lstm": 4, "gru": 3}

LayerName = Callable[[str, int], str]
"""Such a function maps a name such as "weight_ih", and a layer's index, to the checkpoint's name."""


def stacked(module: str) -> LayerName:
    """Names the weights as nn.LSTM and nn.GRU do."""
    return lambda name, layer: f"{module}.{name}_l{layer}"


class Mapping:
    def __init__(self, reader: CheckpointReader, config: ModelConfig) -> None:
        self.config, self.take, self._size = config, reader.take, reader.size
        self.weights: dict[str, Tensor] = {}

    def embeddings(self, source: str, target: str, source_factor: float = 1) -> None:
        config = self.config
        self.weights["encoder.embedding.weight"] = (
            self.take(source, self._size(source, 0), config.source_embedding) * source_factor
        )
        self.weights["decoder.embedding.weight"] = self.take(
            target, self._size(target, 0), config.target_embedding
        )

    def add_source_rows(self, count: int) -> None:
        rows = self.weights["encoder.embedding.weight"]
        self.weights["encoder.embedding.weight"] = torch.cat([rows, rows.new_zeros(count, rows.size(1))])

    def encoder(self, names: LayerName) -> None:
        config = self.config
        for layer in range(config.encoder_layers):
            width = config.encoder_width if layer else config.source_embedding
            for name, shape in _layer_shapes(config.source_cell, width, config.encoder_size).items():
                for way in ["", "_reverse"][: config.directions]:
                    weight = self.take(names(name, layer) + way, *shape)
                    self.weights[f"encoder.layers.{layer}.rnn.{name}_l0{way}"] = weight

    def decoder(self, names: LayerName) -> None:
        """The first layer reads [embedding; feed], which we keep apart."""
        config, embedding = self.config, self.config.target_embedding
        for layer in range(config.decoder_layers):
            width = config.decoder_size if layer else embedding + config.feed_width
            for name, shape in _layer_shapes(config.cell, width, config.decoder_size).items():
                weight = self.take(names(name, layer), *shape)
                if config.feed_width and (layer, name) == (0, "weight_ih"):
                    self.weights["decoder.feed_gates.weight"] = weight[:, embedding:]
                    weight = weight[:, :embedding]
                self.weights[f"decoder.layers.{layer}.rnn.{name}_l0"] = weight

    def bridge(self, layer: int, part: int, weight: Tensor, bias: Tensor | None = None) -> None:
        """Part 0 is h, and 1 is c."""
        self._linear(f"encoder.bridge.linears.{layer * self.config.state_parts + part}", weight, bias)

    def keys(self, weight: Tensor) -> None:
        self.weights["encoder.memory.key.weight"] = weight

    def additive_scores(self, query: Tensor, vector: Tensor, bias: Tensor | None = None) -> None:
        self._linear("decoder.attention.scores.query", query, bias)
        self.weights["decoder.attention.scores.vector"] = vector[0]

    def bottleneck(self, state: Tensor, context: Tensor | None, bias: Tensor | None = None) -> None:
        """Takes the two halves of a linear over the state and the context."""
        self._linear("decoder.head.linear", state, bias)
        if context is not None:
            self.weights["encoder.memory.value.weight"] = context

    def output(self, weight: str, bias: str | None, width: int) -> None:
        vocabulary = len(self.weights["decoder.embedding.weight"])
        biases = None if bias is None else self.take(bias, vocabulary)
        self._linear("output.linears.0", self.take(weight, vocabulary, width), biases)

    def _linear(self, name: str, weight: Tensor, bias: Tensor | None) -> None:
        self.weights[f"{name}.weight"] = weight
        self.weights[f"{name}.bias"] = torch.zeros(len(weight)) if bias is None else bias


def _layer_shapes(cell: Cell, width: int, size: int) -> dict[str, tuple[int, ...]]:
    gates = GATES[cell] * size
    return {"weight_ih": (gates, width), "weight_hh": (gates, size), "bias_ih": (gates,), "bias_hh": (gates,)}
