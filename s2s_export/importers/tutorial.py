"""The classic LSTM tutorial: a bare state dict, whose shapes give every size."""

from itertools import count
from pathlib import Path
from typing import Any

import torch

from s2s_export.importers.checkpoint import CheckpointReader
from s2s_export.importers.foreign import Foreign
from s2s_export.importers.mapping import Mapping, stacked
from s2s_export.importers.sides import Side, SideOptions, read_vocabulary
from s2s_export.model.config import ModelConfig
from s2s_export.text.tokenizers import TokenizerConfig

_SPECIALS = ["<unk>", "<pad>", "<sos>", "<eos>"]
_SOURCE = TokenizerConfig("spacy", "de", lowercase=True, reverse=True, start_token=True, end_token=True)
_TARGET = TokenizerConfig("spacy", "en", lowercase=True)


def read_tutorial(
    path: Path, checkpoint: dict[str, Any], source: SideOptions, target: SideOptions
) -> Foreign:
    reader = CheckpointReader(path, "the classic LSTM tutorial")
    reader.add_weights(checkpoint)
    return Foreign(
        reader,
        Side(source, read_vocabulary(reader, source), _SPECIALS, _SOURCE),
        Side(target, read_vocabulary(reader, target), _SPECIALS, _TARGET),
        _mapping(reader),
    )


def _config(reader: CheckpointReader) -> ModelConfig:
    layers = next(layer for layer in count(1) if f"encoder.lstm.weight_hh_l{layer}" not in reader)
    both_ways = "encoder.lstm.weight_hh_l0_reverse" in reader
    attends = "decoder.attention.w.weight" in reader
    size = reader.size("encoder.lstm.weight_hh_l0", 1)
    return ModelConfig(
        source_embedding=reader.size("encoder.embedding.weight", 1),
        target_embedding=reader.size("decoder.embedding.weight", 1),
        encoder_size=size,
        encoder_layers=layers,
        bidirectional=both_ways,
        bridge="joint" if both_ways else "copy",
        decoder_size=reader.size("decoder.lstm.weight_hh_l0", 1) if both_ways else size,
        decoder_layers=layers,
        order="attend_first" if attends else "cell_first",
        attention="additive" if attends else "none",
        attention_size=reader.size("decoder.attention.w.weight", 0) if attends else 0,
        query_layer="bottom",
    )


def _mapping(reader: CheckpointReader) -> Mapping:
    config = _config(reader)
    mapping, size, width = Mapping(reader, config), config.decoder_size, config.encoder_width
    mapping.embeddings("encoder.embedding.weight", "decoder.embedding.weight")
    mapping.encoder(stacked("encoder.lstm"))
    mapping.decoder(stacked("decoder.lstm"))
    if config.bidirectional:
        _map_bridge(mapping)
    features = size
    if config.attention != "none":
        energy = reader.take("decoder.attention.w.weight", config.key_width, size + width)
        mapping.keys(energy[:, size:])
        mapping.additive_scores(
            energy[:, :size], reader.take("decoder.attention.v.weight", 1, config.key_width)
        )
        features += width + config.target_embedding
    mapping.output("decoder.fc.weight", "decoder.fc.bias", features)
    return mapping


def _map_bridge(mapping: Mapping) -> None:
    """Layer i reads entries i and i + layers of the final states, though its own are 2i and 2i + 1."""
    config = mapping.config
    size, layers = config.decoder_size, config.encoder_layers
    for part, name in enumerate(["encoder.fc1", "encoder.fc2"]):
        halves = mapping.take(f"{name}.weight", size, config.encoder_width).reshape(size, 2, -1)
        bias = mapping.take(f"{name}.bias", size)
        for layer in range(layers):
            weight = torch.zeros(size, 2 * layers, config.encoder_size)  # [unit, entry, its unit]
            weight[:, [layer, layer + layers]] = halves
            mapping.bridge(layer, part, weight.flatten(1), bias)
