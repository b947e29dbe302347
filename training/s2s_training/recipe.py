"""Recipes: TOML files that say how to tokenize, what to build and how to train it."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct

from s2s_export.bundle.spec import Metric, ModelSpec
from s2s_export.errors import OptionError
from s2s_export.model.config import ModelConfig
from s2s_export.runtime.options import MAX_SOURCE_TOKENS
from s2s_export.text.lines import read_lines
from s2s_export.text.spans import SPAN_KINDS, SpanKind
from s2s_export.text.tokenizers import TokenizerConfig

_BUILT_IN = Path(__file__).parent / "recipes"

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Fraction = Annotated[float, Meta(ge=0, lt=1)]


class TrainingConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """docs/recipes.md explains each key."""

    epochs: Count = 0
    effort: Positive = 50
    minutes: NonNegative = 0
    patience: Count = 0
    batch_size: Annotated[int, Meta(ge=1)] = 64
    min_batches: Count = 0
    max_length: Annotated[int, Meta(ge=1, le=MAX_SOURCE_TOKENS)] = 200
    seed: Count = 1

    learning_rate: Positive = 1e-3
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    weight_decay: NonNegative = 0
    warmup_steps: Count = 0
    decay_share: Share = 0
    clip_norm: Positive = 1
    init_range: NonNegative = 0
    label_smoothing: Fraction = 0
    sampled_words: Count = 0
    thin_gradient: bool = False
    teacher_forcing: Share = 1
    teacher_forcing_decay: Share = 1
    average_decay: Fraction = 0
    mixed_precision: bool = True

    metric: Metric = "bleu"
    keep_best: Literal["metric", "loss", "free_loss"] = "metric"
    half_weights: bool = True

    @property
    def runs_free(self) -> bool:
        """Says whether the loss without teacher forcing is worth measuring."""
        return self.keep_best == "free_loss" or self.teacher_forcing * self.teacher_forcing_decay < 1


class TextConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """docs/recipes.md explains each key."""

    process: bool = True
    copy: tuple[SpanKind, ...] = SPAN_KINDS
    augmented_share: Share = 0.25


class CardConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """What the model card says of the data, in place of what training can tell by itself."""

    data: str = ""
    terms: str = ""
    domain: str = ""


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    source: TokenizerConfig = TokenizerConfig(unicode_form="NFC")
    target: TokenizerConfig = TokenizerConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    text: TextConfig = TextConfig()
    card: CardConfig = CardConfig()

    @property
    def processes_text(self) -> bool:
        """Placing a span needs attention, and a model judged by sequence error reads words or codes."""
        return self.text.process and self.model.attention != "none" and self.training.metric == "bleu"

    def __post_init__(self) -> None:
        if self.target.start_token or self.target.end_token:
            raise ValueError("a target always has its start and end tokens: remove those keys from [target]")


Tables = dict[str, dict[str, Any]]


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_recipe(name: str, settings: Mapping[str, Any] = {}, parent: ModelSpec | None = None) -> Recipe:
    """Loads a built-in recipe or a file, and applies `settings`. A `parent` fixes the tokens and model."""
    tables = _read_tables(name)
    fixed: Tables = {}
    if parent is not None:
        fixed = msgspec.to_builtins(
            {"source": parent.source, "target": parent.target, "model": parent.architecture}
        )
        tables |= fixed
        tables["training"]["metric"] = parent.metric
    for key, value in settings.items():
        if key.partition(".")[0] in fixed and key != "model.dropout":
            raise OptionError(
                f"cannot set {key}: fine-tuning keeps the tokens and model, except model.dropout"
            )
        _assign(tables, key, value, "settings")
    try:
        return msgspec.convert(tables, Recipe)
    except msgspec.ValidationError as error:
        raise OptionError(f"recipe {name}: {str(error).replace('`$.', '`')}") from error


def _read_tables(name: str) -> Tables:
    if name == "none":
        defaults: Tables = msgspec.to_builtins(Recipe())
        return defaults
    path = _BUILT_IN / f"{name}.toml" if name in built_in_recipes() else Path(name)
    if not path.exists():
        raise OptionError(
            f"{name} is neither a file nor a recipe: choose from {', '.join(built_in_recipes())}"
        )
    try:
        document = tomllib.loads("\n".join(read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path} is not valid TOML: {error}") from error
    base = document.pop("base", "default")
    if base not in ["none", *built_in_recipes()]:
        raise OptionError(
            f"{path}: base must be none or one of {', '.join(built_in_recipes())}, not {base!r}"
        )
    tables = _read_tables(base)
    for table, values in document.items():
        if not isinstance(values, dict):
            _assign(tables, table, values, str(path))
        for key, value in values.items():
            _assign(tables, f"{table}.{key}", value, str(path))
    return tables


def _assign(tables: Tables, dotted: str, value: Any, origin: str) -> None:
    table, _, key = dotted.partition(".")
    if key not in tables.get(table, {}):
        known = [f"{name}.{field}" for name, fields in tables.items() for field in fields]
        same_name = [candidate for candidate in known if candidate.endswith(f".{key or table}")]
        close = same_name or difflib.get_close_matches(dotted, known, 1)
        advice = f"did you mean {' or '.join(close)}?" if close else "docs/recipes.md lists the keys"
        raise OptionError(f"{origin}: unknown key {dotted}; {advice}")
    declared = get_type_hints(get_type_hints(Recipe)[table])[key]
    if get_origin(declared) is Literal and value not in get_args(declared):
        raise OptionError(
            f"{origin}: {dotted} cannot be {value!r}; choose from {', '.join(get_args(declared))}"
        )
    tables[table][key] = value
