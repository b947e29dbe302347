"""JoeyNMT 2.x: a folder with a checkpoint, config.yaml and two vocabularies."""

from pathlib import Path
from typing import Any, Literal

import torch
import yaml
from msgspec import Struct

from s2s_export.errors import CheckpointError
from s2s_export.importers.checkpoint import CheckpointReader, load_checkpoint
from s2s_export.importers.foreign import Foreign, Layers, Size, read_settings
from s2s_export.importers.mapping import Mapping, stacked
from s2s_export.importers.sides import Side, SideOptions, places, read_vocabulary
from s2s_export.model.config import Cell, ModelConfig
from s2s_export.text.lines import read_lines
from s2s_export.text.tokenizers import TokenizerConfig
from s2s_export.text.tokenizers.units import CONTINUED, Scheme

CONFIG = "config.yaml"
_ALPHA_TO_PENALTY = 0.75  # at 15 tokens, its (5 + length) ** alpha grows as length ** (0.75 * alpha)

# The parts of config.yaml that a translation depends on, with JoeyNMT's defaults.


class _Embeddings(Struct, frozen=True):
    embedding_dim: Size = 64
    scale: bool = False

    @property
    def factor(self) -> float:
        return float(self.embedding_dim**0.5) if self.scale else 1.0


class _Stack(Struct, frozen=True):
    type: str = "recurrent"
    rnn_type: str = "gru"
    hidden_size: Size = 1
    num_layers: Layers = 1
    embeddings: _Embeddings = _Embeddings()
    dropout: float = 0
    bidirectional: bool = True
    attention: Literal["bahdanau", "luong"] = "bahdanau"
    init_hidden: str = "bridge"
    input_feeding: bool = True
    activation: str = "tanh"

    @property
    def cell(self) -> Cell:
        return "gru" if self.rnn_type == "gru" else "lstm"


class _Model(Struct, frozen=True):
    encoder: _Stack
    decoder: _Stack
    tied_embeddings: bool = False


class _Subwords(Struct, frozen=True):
    pretokenizer: str = "none"
    model_file: str = ""
    codes: str = ""
    separator: str = CONTINUED


class _Text(Struct, frozen=True):
    lang: str
    level: Literal["word", "char", "bpe"]
    lowercase: bool = False
    normalize: bool = False
    tokenizer_type: str | None = None
    bpe_type: str = "sentencepiece"
    tokenizer_cfg: _Subwords | None = None


class _Symbols(Struct, frozen=True):
    unk_token: str = "<unk>"
    pad_token: str = "<pad>"
    bos_token: str = "<s>"
    eos_token: str = "</s>"
    sep_token: str | None = None
    lang_tags: list[str] | None = None


class _Data(Struct, frozen=True):
    src: _Text
    trg: _Text
    special_symbols: _Symbols = _Symbols()


class _Testing(Struct, frozen=True):
    load_model: str | None = None
    generate_unk: bool = True
    eval_metrics: list[str] | str = ""
    beam_alpha: float = 0
    alpha: float | None = None  # its older name

    @property
    def length_penalty(self) -> float:
        alpha = self.beam_alpha if self.alpha is None else self.alpha
        return min(_ALPHA_TO_PENALTY * alpha, 10) if alpha > 0 else 0


class _Config(Struct, frozen=True):
    data: _Data
    model: _Model
    testing: _Testing = _Testing()


def read_joeynmt(
    path: Path, checkpoint: dict[str, Any] | None, source: SideOptions, target: SideOptions
) -> Foreign:
    """`path` is the model's folder, or else `checkpoint`'s file in it."""
    reader, folder = CheckpointReader(path, "JoeyNMT"), path if checkpoint is None else path.parent
    try:
        settings = yaml.safe_load("\n".join(read_lines(folder / CONFIG)))
    except yaml.YAMLError as error:
        raise CheckpointError(f"{folder / CONFIG} is not valid YAML: {error}") from error
    config = read_settings(reader, settings, _Config, CONFIG)
    checkpoint = checkpoint or load_checkpoint(_checkpoint_in(folder, config.testing))
    reader.add_weights(checkpoint.get("model_state"))

    symbols, metrics = config.data.special_symbols, config.testing.eval_metrics
    unwritten = [symbols.sep_token or symbols.pad_token, *(symbols.lang_tags or [])]
    return Foreign(
        reader,
        _side(reader, source, config.data.src, symbols, folder / "src_vocab.txt"),
        _side(reader, target, config.data.trg, symbols, folder / "trg_vocab.txt"),
        _mapping(reader, config.model),
        "sequence_error" if "sequence_accuracy" in metrics and "bleu" not in metrics else "bleu",
        unwritten + ([] if config.testing.generate_unk else [symbols.unk_token]),
        config.testing.length_penalty,
    )


def _checkpoint_in(folder: Path, testing: _Testing) -> Path:
    """Returns the checkpoint that JoeyNMT would use. Its links are often lost when a folder is copied."""
    chosen = places(testing.load_model, folder)[:1] if testing.load_model else []
    others = sorted(path for path in folder.glob("*.ckpt") if path.is_file())
    for path in chosen or [folder / "best.ckpt", *(others if len(others) == 1 else [])]:
        if path.is_file():
            return path
    choices = f"name one of {', '.join(path.name for path in others)}" if others else "nor any other"
    raise CheckpointError(f"{folder} has no {chosen[0].name if chosen else 'best.ckpt'}: {choices}")


def _side(
    reader: CheckpointReader, given: SideOptions, text: _Text, symbols: _Symbols, vocabulary: Path
) -> Side:
    tokens, subwords = read_vocabulary(reader, given, vocabulary), text.tokenizer_cfg or _Subwords()
    merges = text.level == "bpe" and (text.tokenizer_type or text.bpe_type) != "sentencepiece"
    if merges and subwords.separator != CONTINUED:
        clash = any(token.endswith(CONTINUED) for token in tokens)
        reader.refuse_any({f"{given.name} tokens end both in {subwords.separator} and in {CONTINUED}": clash})
        stems = {token: token.removesuffix(subwords.separator) for token in tokens}
        tokens = [token if stems[token] == token else stems[token] + CONTINUED for token in tokens]
    model = subwords.codes if merges else subwords.model_file
    return Side(
        given,
        tokens,
        [symbols.unk_token, symbols.pad_token, symbols.bos_token, symbols.eos_token],
        TokenizerConfig("imported", text.lang, lowercase=text.lowercase, end_token=given.name == "source"),
        Scheme(
            "characters" if text.level == "char" else "words",
            known_only=text.level == "bpe",
            moses=text.lang if subwords.pretokenizer.lower() == "moses" else "",
            tidies=text.normalize,
        ),
        places(model, vocabulary.parent) if text.level == "bpe" else (),
    )


def _mapping(reader: CheckpointReader, model: _Model) -> Mapping:
    encoder, decoder = model.encoder, model.decoder
    target_embeddings = encoder.embeddings if model.tied_embeddings else decoder.embeddings
    config = ModelConfig(
        cell=decoder.cell,
        source_embedding=encoder.embeddings.embedding_dim,
        target_embedding=target_embeddings.embedding_dim,
        embedding_scale=target_embeddings.factor,
        dropout=min(max(decoder.dropout, 0), 0.9),
        encoder_cell="same" if encoder.cell == decoder.cell else encoder.cell,
        encoder_size=encoder.hidden_size,
        encoder_layers=encoder.num_layers,
        bidirectional=encoder.bidirectional,
        bridge="top",
        bridge_activation="tanh" if decoder.init_hidden == "bridge" else "none",
        decoder_size=decoder.hidden_size,
        decoder_layers=decoder.num_layers,
        input_feeding=decoder.input_feeding,
        attention="additive" if decoder.attention == "bahdanau" else "general",
        head="bottleneck",
        head_activation="tanh",
        head_size=decoder.hidden_size,
    )
    mapping, take = Mapping(reader, config), reader.take
    size, width = config.decoder_size, config.encoder_width
    mapping.embeddings(
        "src_embed.lut.weight", "trg_embed.lut.weight", encoder.embeddings.factor / target_embeddings.factor
    )
    mapping.encoder(stacked("encoder.rnn"))
    mapping.decoder(stacked("decoder.rnn"))

    if decoder.init_hidden == "bridge":
        bridge = take("decoder.bridge_layer.weight", size, width), take("decoder.bridge_layer.bias", size)
    else:  # "last" takes as much of the final state as fits, and anything else is "zero"
        weight = torch.eye(size, width) if decoder.init_hidden == "last" else torch.zeros(size, width)
        bridge = weight, torch.zeros(size)
    for layer in range(config.decoder_layers):
        for part in range(config.state_parts):
            mapping.bridge(layer, part, *bridge)

    mapping.keys(take("decoder.attention.key_layer.weight", size, width))
    if config.attention == "additive":
        query = take("decoder.attention.query_layer.weight", size, size)
        mapping.additive_scores(query, take("decoder.attention.energy_layer.weight", 1, size))
    mixing = take("decoder.att_vector_layer.weight", size, size + width)
    mapping.bottleneck(mixing[:, :size], mixing[:, size:], take("decoder.att_vector_layer.bias", size))
    mapping.output("decoder.output_layer.weight", None, size)

    transformers = {
        "its encoder is a Transformer": encoder.type == "transformer",
        # Releases differ in what a decoder is when config.yaml does not say.
        "its decoder is a Transformer": decoder.type == "transformer" or "decoder.pe.pe" in reader,
    }
    reader.refuse_any(transformers)
    if any(transformers.values()):
        reader.forget_weights()
    elif decoder.activation != "tanh":
        reader.refuse(
            f"its activation is {decoder.activation}, and JoeyNMT's recurrent decoder runs only tanh"
        )
    return mapping
