"""A bundle's manifest, and the names of its files. docs/bundle.md is the reference."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, to_builtins

from s2s_export.bundle.spec import Metric, ModelSpec, shortfall
from s2s_export.bundle.stored import Checksum, FolderFormat

Format = Literal["onnx", "torchscript"]
FORMATS: tuple[Format, ...] = ("onnx", "torchscript")

WEIGHTS = "weights.safetensors"
INT8_WEIGHTS = "weights.int8.safetensors"
SHORTLIST = "shortlist.npz"
CARD = "README.md"
ONNX_GRAPHS = ("encoder.onnx", "decoder.onnx")
CPU_GRAPHS = ("encoder.cpu.onnx", "decoder.cpu.onnx")
GREEDY_STEP = "decoder.greedy.onnx"
"""These three are exact too. A bundle has each only if its model's sizes suit it."""
INT8_GRAPHS = ("encoder.int8.onnx", "decoder.int8.onnx")
INT8_GREEDY_STEP = "decoder.greedy.int8.onnx"
FP16_GRAPHS = ("encoder.fp16.onnx", "decoder.fp16.onnx")
SEARCH_GRAPHS = {1: "greedy.int8.onnx", 5: "beam5.int8.onnx"}
"""By beam size: the int8 step in a loop with the beam update, for one line."""
TORCHSCRIPT_GRAPHS = ("encoder.pt", "decoder.pt")

ALLOWED_COST: dict[Metric, float] = {"bleu": 0.3, "sequence_error": 0.5}


class ShortlistSize(Struct, frozen=True):
    common: int
    per_token: int


class FastForm(Struct, frozen=True):
    """Int8 or fp16 graphs, measured against exact ones on validation data at the default beam size."""

    shortlist: ShortlistSize | None
    lines: int
    metric: Metric
    exact_figure: float
    fast_figure: float
    identical: float
    """The share of lines on which both wrote the same text."""
    low_rank: bool = False
    """Whether some weights are each a product of two thin ones."""
    difference_error: float = 0
    """The standard error of the difference between the two figures."""
    cost: float | None = None
    """The expected loss in points of the metric, from the tokens' probabilities."""
    cost_error: float = 0

    @property
    def is_cheap(self) -> bool:
        """The figures count against it once they are worse by more than chance would explain."""
        certain_loss = shortfall(self.metric, self.fast_figure, self.exact_figure) - 2 * self.difference_error
        return max(self.cost or 0, certain_loss) <= ALLOWED_COST[self.metric]


class Manifest(Struct, frozen=True):
    spec: ModelSpec
    formats: Annotated[list[Format], Meta(min_length=1)]
    int8: FastForm | None = None
    fp16: FastForm | None = None
    files: dict[str, Checksum] = {}
    card: Checksum | None = None
    """Apart from `files`, since its owner may edit the card."""

    @property
    def runs_fp16(self) -> bool:
        return self.fp16 is not None and self.fp16.is_cheap

    @property
    def runs_int8(self) -> bool:
        return self.int8 is not None and self.int8.is_cheap


def _unedited_card(folder: Path) -> list[Path]:
    """A card without a recorded checksum may have been edited too."""
    path, recorded = folder / CARD, BUNDLE_FORMAT.stored_fields(folder).get("card")
    return [path] if path.is_file() and recorded == to_builtins(Checksum.of(path.read_bytes())) else []


BUNDLE_FORMAT: FolderFormat[Manifest] = FolderFormat("bundle", "manifest.json", 1, Manifest, _unedited_card)
