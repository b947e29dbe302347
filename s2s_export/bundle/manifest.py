"""A bundle's manifest. docs/bundle.md is the reference."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, to_builtins

from s2s_export.bundle import contract
from s2s_export.bundle.contract import FORMATS, Condition, Format, Graph
from s2s_export.bundle.spec import Metric, ModelSpec
from s2s_export.bundle.stored import Checksum, FolderFormat
from s2s_export.errors import BundleError

WEIGHTS, CARD = "weights.safetensors", "README.md"


class ShortlistSize(Struct, frozen=True):
    common: int
    per_token: int


class QualityReport(Struct, frozen=True, kw_only=True):
    """How a variant compared with the exact graphs, on validation lines at the default beam size."""

    passed: bool
    lines: int
    metric: Metric
    exact_figure: float
    variant_figure: float
    identical: float
    """Both wrote the same text on this share of the lines."""
    difference_error: float = 0
    """This is the standard error of the difference between the two figures."""
    cost: float | None = None
    """This is the expected loss in points of the metric, estimated from token probabilities."""
    cost_error: float = 0
    shortlist: ShortlistSize | None = None
    low_rank: bool = False


class Manifest(Struct, frozen=True):
    spec: ModelSpec
    graphs: Annotated[list[Graph], Meta(min_length=1)]
    """The runtime prefers earlier rows."""
    state: Annotated[tuple[str, ...], Meta(min_length=1)]
    """Each step replaces these outputs of the encoder."""
    quality: dict[str, QualityReport] = {}
    """The keys are precisions. A variant that failed has a report but no graphs."""
    files: dict[str, Checksum] = {}
    card: Checksum | None = None
    """The card is not among `files`, because its owner may edit it."""

    @property
    def formats(self) -> list[Format]:
        return [name for name in FORMATS if any(graph.format == name for graph in self.graphs)]

    def variant(self, format: Format, device: str, exact: bool) -> list[Graph]:
        """Returns the rows of the first precision that can decode any batch on "cpu" or "cuda"."""
        usable = [
            graph
            for graph in self.graphs
            if graph.format == format and graph.device in ("any", device)
            if graph.role in contract.ROLES and not graph.requires
        ]
        for precision in [contract.EXACT] if exact else [graph.precision for graph in usable]:
            rows = [graph for graph in usable if graph.precision == precision]
            if {contract.ENCODER, contract.STEP} <= {it.role for it in rows if it.when == Condition()}:
                return rows
        if needs := sorted({feature for graph in self.graphs for feature in graph.requires}):
            raise BundleError(f"this bundle needs {', '.join(needs)}: upgrade s2s-export")
        raise BundleError(
            f"this bundle has no {format} graphs to run here: use another backend, "
            f"or export it with --format {format}"
        )


def _unedited_card(folder: Path) -> list[Path]:
    """Returns the card only if its checksum proves that nobody has edited it."""
    path, recorded = folder / CARD, BUNDLE_FORMAT.stored_fields(folder).get("card")
    return [path] if path.is_file() and recorded == to_builtins(Checksum.of(path.read_bytes())) else []


BUNDLE_FORMAT: FolderFormat[Manifest] = FolderFormat("bundle", "manifest.json", Manifest, _unedited_card)
