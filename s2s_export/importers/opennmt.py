"""OpenNMT-py 3.x: one checkpoint with the weights, the vocabularies and the options."""

import argparse
import ast
import glob
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from msgspec import Meta, Struct

from s2s_export.importers.checkpoint import CheckpointReader
from s2s_export.importers.foreign import Foreign, Layers, Size, read_settings
from s2s_export.importers.mapping import Mapping, stacked
from s2s_export.importers.sides import Side, SideOptions, places
from s2s_export.model.config import ModelConfig
from s2s_export.run.tensors import load_tensors
from s2s_export.text.tokenizers.units import Scheme

_SPECIALS = ["<unk>", "<blank>", "<s>", "</s>"]
_EMBEDDING = "embeddings.make_embedding.emb_luts.0.weight"
_OVERRIDING = {
    "word_vec_size": ["src_word_vec_size", "tgt_word_vec_size"],
    "layers": ["enc_layers", "dec_layers"],
    "hidden_size": ["enc_hid_size", "dec_hid_size"],
}
_TOKENIZING = {"sentencepiece", "bpe", "onmt_tokenize"}
_REWRITING = {"prefix", "suffix", "normalize", "inferfeats", "terminology", "fuzzymatch"}
"""Transforms that a translation goes through too. The others only filter or vary the training data."""


class _Options(Struct, frozen=True):
    """Those that a translation depends on, with OpenNMT-py's defaults."""

    src_word_vec_size: Size = 500
    tgt_word_vec_size: Size = 500
    enc_layers: Layers = 2
    dec_layers: Layers = 2
    enc_hid_size: Annotated[int, Meta(ge=2, le=8192)] = 500
    dec_hid_size: Size = 500
    model_task: str = "seq2seq"
    encoder_type: str = "rnn"
    decoder_type: str = "rnn"
    rnn_type: str = "LSTM"
    bridge: bool = False
    input_feed: int = 1
    global_attention: Literal["dot", "general", "mlp", "none"] = "general"
    global_attention_function: str = "softmax"
    generator_function: str = "softmax"
    copy_attn: bool = False
    coverage_attn: bool = False
    context_gate: str | None = None
    position_encoding: bool = False
    n_src_feats: int = 0
    dropout: list[float] | float = 0.3
    share_vocab: bool = False
    gpt2_pretok: bool = False
    update_vocab: bool = False
    override_opts: bool = False
    transforms: list[str] = []
    _all_transform: list[str] = []


class _Subwords(Struct, frozen=True):
    """One side's options, without their src_ or tgt_."""

    subword_model: str | None = None
    subword_type: str = "none"
    subword_vocab: str = ""
    vocab_threshold: int = 0
    onmttok_kwargs: dict[str, Any] | str = {}


class _Vocabularies(Struct, frozen=True):
    src: list[str]
    tgt: list[str]
    decoder_start_token: str = "<s>"


def read_opennmt(path: Path, checkpoint: dict[str, Any], source: SideOptions, target: SideOptions) -> Foreign:
    reader = CheckpointReader(path, "OpenNMT-py")
    settings = _settings(checkpoint["opt"])
    options = read_settings(reader, settings, _Options, "opt")
    vocabularies = read_settings(reader, checkpoint["vocab"], _Vocabularies, "vocab")
    reader.add_weights(checkpoint.get("model"))
    if isinstance(generator := checkpoint.get("generator"), dict):  # converted from 2.x, it has "0.weight"
        reader.add_weights({f"generator.{key}".replace(".0.", "."): it for key, it in generator.items()})
    if "model" not in checkpoint:  # saved with save_format: safetensors
        for shard in path.parent.glob(f"{glob.escape(path.stem)}.*safetensors"):
            reader.add_weights(load_tensors(shard))

    start = vocabularies.decoder_start_token
    reader.refuse_any(_outside_the_family(options) | {f"its decoder starts from {start!r}": start != "<s>"})
    if options.share_vocab and not target.tokenizer:
        target = SideOptions(target.name, tokenizer=source.tokenizer)
    # A source never has these, so a vocabulary that was converted from 2.x may lack them.
    unread = [token for token in _SPECIALS[2:] if token not in vocabularies.src]
    sides, source_tokens = [], vocabularies.src + unread
    for given, prefix, tokens in [(source, "src_", source_tokens), (target, "tgt_", vocabularies.tgt)]:
        prefix = "src_" if options.share_vocab else prefix
        own = {key.removeprefix(prefix): it for key, it in (settings or {}).items() if key.startswith(prefix)}
        sides.append(_side(reader, given, tokens, options, read_settings(reader, own, _Subwords, "opt")))
    mapping = _mapping(reader, options)
    mapping.add_source_rows(len(unread))
    return Foreign(reader, sides[0], sides[1], mapping, stop_early=True)


def _settings(saved: object) -> dict[str, Any] | None:
    if not isinstance(saved, argparse.Namespace):
        return None
    settings = dict(vars(saved))
    for key, overridden in _OVERRIDING.items():
        if isinstance(value := settings.get(key), int) and value > 0:
            settings |= dict.fromkeys(overridden, value)
    return settings


def _outside_the_family(options: _Options) -> dict[str, object]:
    return {
        "it is a language model": options.model_task != "seq2seq",
        f"its encoder is of type {options.encoder_type}": options.encoder_type not in ("rnn", "brnn"),
        f"its decoder is of type {options.decoder_type}": options.decoder_type != "rnn",
        f"its cells are {options.rnn_type}": options.rnn_type not in ("LSTM", "GRU"),
        "it has copy attention": options.copy_attn,
        "it has coverage attention": options.coverage_attn,
        "it has a context gate": options.context_gate,
        "it uses sparsemax": {options.global_attention_function, options.generator_function} != {"softmax"},
        "it has position encoding": options.position_encoding,
        "it reads source features": options.n_src_feats,
        "its encoder and decoder differ in size": options.enc_hid_size != options.dec_hid_size,
        "its decoder has more layers than its encoder": options.dec_layers > options.enc_layers,
    }


def _side(
    reader: CheckpointReader, given: SideOptions, tokens: list[str], options: _Options, subwords: _Subwords
) -> Side:
    transforms = {*options.transforms, *options._all_transform}
    if given.tokenizer == "whitespace":
        return Side(given, tokens, _SPECIALS)
    tokenizing, rewriting = transforms & _TOKENIZING, sorted(transforms & _REWRITING)
    unmatched = {
        f"has the transform {', '.join(rewriting)}": rewriting,
        "has more than one tokenizing transform": len(tokenizing) > 1,
        "has gpt2_pretok": options.gpt2_pretok,
        "has a vocab_threshold": tokenizing and subwords.subword_vocab and subwords.vocab_threshold,
    }
    if causes := [cause for cause, holds in unmatched.items() if holds]:
        reader.refuse(
            f"its {given.name} text {' and '.join(causes)}: "
            f"prepare the text yourself, and pass --{given.name}-tokenizer whitespace"
        )
    scheme, has_model = Scheme(), bool(tokenizing)
    if "onmt_tokenize" in tokenizing:
        kwargs = subwords.onmttok_kwargs
        kwargs = ast.literal_eval(kwargs) if isinstance(kwargs, str) else kwargs
        scheme = Scheme(
            "onmttok", options={key: it for key, it in kwargs.items() if not key.endswith("_path")}
        )
        has_model = subwords.subword_type != "none"
    if has_model and options.update_vocab and not (options.override_opts or given.tokenizer):
        reader.refuse(
            f"with update_vocab it may still name its earlier {given.name} subword model: "
            f"name the right one with --{given.name}-tokenizer FILE"
        )
    files = places(subwords.subword_model or "model", reader.path.parent) if has_model else ()
    return Side(given, tokens, _SPECIALS, scheme=scheme, model_files=files)


def _mapping(reader: CheckpointReader, options: _Options) -> Mapping:
    directions, attention = 2 if options.encoder_type == "brnn" else 1, options.global_attention
    encoder_size, size = options.enc_hid_size // directions, options.dec_hid_size
    width = encoder_size * directions
    copies_state = not options.bridge and options.enc_layers == options.dec_layers and width == size
    dropouts = options.dropout if isinstance(options.dropout, list) else [options.dropout]
    config = ModelConfig(
        cell="gru" if options.rnn_type == "GRU" else "lstm",
        source_embedding=options.src_word_vec_size,
        target_embedding=options.tgt_word_vec_size,
        dropout=min(max([0, *dropouts[-1:]]), 0.9),
        encoder_size=encoder_size,
        encoder_layers=options.enc_layers,
        bidirectional=directions == 2,
        bridge="copy" if copies_state else "joint",
        bridge_activation="relu" if options.bridge else "none",
        decoder_size=size,
        decoder_layers=options.dec_layers,
        input_feeding=bool(options.input_feed),
        attention="additive" if attention == "mlp" else attention if width == size else "general",
        head="bottleneck",
        head_activation="tanh" if attention in ("dot", "general") else "none",
        head_size=size,
    )
    mapping = Mapping(reader, config)
    mapping.embeddings(f"encoder.{_EMBEDDING}", f"decoder.{_EMBEDDING}")
    mapping.encoder(stacked("encoder.rnn"))
    cells = options.input_feed
    mapping.decoder(
        (lambda name, layer: f"decoder.rnn.layers.{layer}.{name}") if cells else stacked("decoder.rnn")
    )
    if not copies_state:
        _map_bridge(mapping, options.bridge)
    _map_attention(mapping)
    mapping.output("generator.weight", "generator.bias", size)
    if options.encoder_type not in ("rnn", "brnn") or options.decoder_type != "rnn":
        reader.forget_weights()
    return mapping


def _map_bridge(mapping: Mapping, learned: bool) -> None:
    """Its linear reads the final states of all layers and directions, cut into one row for each direction."""
    config = mapping.config
    row, directions = config.encoder_layers * config.encoder_size, config.directions
    for part in range(config.state_parts):
        weight, bias = torch.eye(row), torch.zeros(row)
        if learned:
            weight = mapping.take(f"encoder.bridge.{part}.weight", row, row)
            bias = mapping.take(f"encoder.bridge.{part}.bias", row)
        weight, bias = torch.block_diag(*[weight] * directions), bias.repeat(directions)
        for layer in range(config.decoder_layers):
            units = slice(layer * config.decoder_size, (layer + 1) * config.decoder_size)
            mapping.bridge(layer, part, weight[units], bias[units])


def _map_attention(mapping: Mapping) -> None:
    attention, size = mapping.config.attention, mapping.config.decoder_size

    def take(name: str, *shape: int) -> torch.Tensor:
        return mapping.take(f"decoder.attn.{name}", *shape)

    if attention == "none":
        mapping.bottleneck(torch.eye(size), None)
        return
    if attention == "general":  # it projects the query, which is to project the keys by the transpose
        mapping.keys(take("linear_in.weight", size, size).T)
    if attention == "additive":
        mapping.keys(take("linear_context.weight", size, size))
        query, bias = take("linear_query.weight", size, size), take("linear_query.bias", size)
        mapping.additive_scores(query, take("v.weight", 1, size), bias)
    mixing = take("linear_out.weight", size, 2 * size)
    mapping.bottleneck(
        mixing[:, size:], mixing[:, :size], take("linear_out.bias", size) if attention == "additive" else None
    )
