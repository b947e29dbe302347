"""The choices of the model family. docs/recipes.md explains each key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Size = Annotated[int, Meta(ge=1)]
Cell = Literal["lstm", "gru"]
Activation = Literal["none", "tanh", "relu"]


class ModelConfig(Struct, frozen=True, forbid_unknown_fields=True):
    cell: Cell = "lstm"
    source_embedding: Size = 256
    target_embedding: Size = 256
    embedding_scale: Annotated[float, Meta(gt=0)] = 1.0
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0

    encoder_cell: Literal["same", "lstm", "gru"] = "same"
    encoder_size: Size = 256
    encoder_layers: Size = 1
    bidirectional: bool = True
    encoder_norm: bool = False

    bridge: Literal["linear", "copy", "mean", "top", "joint"] = "linear"
    bridge_activation: Activation = "tanh"

    decoder_size: Size = 256
    decoder_layers: Size = 1
    order: Literal["cell_first", "attend_first"] = "cell_first"
    input_feeding: bool = False

    attention: Literal["none", "additive", "general", "dot"] = "general"
    attention_size: Annotated[int, Meta(ge=0)] = 0
    query_layer: Literal["top", "bottom"] = "top"
    attention_scale: Annotated[float, Meta(gt=0)] = 1.0
    lexical_values: bool = False

    head: Literal["linear", "stack", "bottleneck"] = "linear"
    head_norm: bool = False
    head_activation: Activation = "none"
    head_size: Annotated[int, Meta(ge=0)] = 0
    tie_embedding: bool = False

    def __post_init__(self) -> None:
        if conflicts := self._conflicts():
            raise ValueError("; ".join(conflicts))

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def encoder_width(self) -> int:
        return self.encoder_size * self.directions

    @property
    def source_cell(self) -> Cell:
        return self.cell if self.encoder_cell == "same" else self.encoder_cell

    @property
    def key_width(self) -> int:
        return self.attention_size or self.decoder_size

    @property
    def bottleneck_width(self) -> int:
        return self.head_size or self.target_embedding

    @property
    def context_width(self) -> int:
        if self.attention == "none":
            return 0
        if self.head == "bottleneck":  # the values are projected once, instead of each context
            return self.bottleneck_width
        return self.encoder_width + (self.source_embedding if self.lexical_values else 0)

    @property
    def feed_width(self) -> int:
        """Returns the width of what enters the first cell beside the embedding."""
        if self.order == "attend_first":
            return self.context_width
        if not self.input_feeding:
            return 0
        return self.bottleneck_width if self.head == "bottleneck" else self.context_width

    @property
    def state_parts(self) -> int:
        return 2 if self.cell == "lstm" else 1

    def _conflicts(self) -> list[str]:
        uneven = self.decoder_size != self.encoder_width
        match_sizes = f"set decoder_size = {self.encoder_width}, the width of the encoder's outputs"
        bottleneck_keys = {
            "head_norm": self.head_norm,
            "head_activation": self.head_activation != "none",
            "head_size": self.head_size > 0,
            "tie_embedding": self.tie_embedding,
        }
        checks = {
            f'bridge = "copy" cannot change sizes: {match_sizes}, or bridge = "linear"': (
                self.bridge == "copy" and uneven
            ),
            f'bridge = "{self.bridge}" joins layer to layer: set decoder_layers = {self.encoder_layers}, '
            'or bridge = "mean"': (
                self.bridge in ("linear", "copy") and self.encoder_layers != self.decoder_layers
            ),
            f'bridge = "{self.bridge}" joins like cells: set encoder_cell = "same", or bridge = "top"': (
                self.bridge not in ("mean", "top") and self.source_cell != self.cell
            ),
            'attention_size belongs to attention = "additive": choose that, or set it to 0': (
                self.attention_size > 0 and self.attention != "additive"
            ),
            f'attention = "dot" needs equal sizes: {match_sizes}, or attention = "general"': (
                self.attention == "dot" and uneven
            ),
            'input_feeding needs order = "cell_first": set that, or input_feeding = false': (
                self.input_feeding and self.order == "attend_first"
            ),
            'input_feeding has nothing to feed: choose an attention, or head = "bottleneck"': (
                self.input_feeding and self.attention == "none" and self.head != "bottleneck"
            ),
            "tie_embedding needs equal sizes: set head_size = 0, which means target_embedding": (
                self.tie_embedding and self.bottleneck_width != self.target_embedding
            ),
        } | {
            f'{key} belongs to head = "bottleneck": choose that head, or turn {key} off': (
                used and self.head != "bottleneck"
            )
            for key, used in bottleneck_keys.items()
        }
        return [message for message, failed in checks.items() if failed]
