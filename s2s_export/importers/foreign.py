"""What every foreign format is read into, and the run that is made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.bundle.spec import USUAL_LENGTH_PENALTY, LengthCap, Metric, ModelSpec, Provenance
from s2s_export.bundle.stored import checksums_of
from s2s_export.importers.checkpoint import CheckpointReader
from s2s_export.importers.mapping import Mapping
from s2s_export.importers.sides import Side
from s2s_export.run.folder import RUN_FORMAT, RunRecord
from s2s_export.run.tensors import save_tensors
from s2s_export.text.tokenizers import PAD, START

# Bounded, as stand-ins of these sizes are made before the weights have been compared with them.
Size = Annotated[int, msgspec.Meta(ge=1, le=8192)]
Layers = Annotated[int, msgspec.Meta(ge=1, le=16)]

_GENEROUS_CAP = LengthCap(5, 20)  # a pronunciation runs to five times its spelling
_CAP_FOR_SPELLING_OUT = LengthCap(20, 20)
_SOURCE_ROWS, _TARGET_ROWS = "encoder.embedding.weight", "decoder.embedding.weight"
_OUTPUT_WEIGHT, _OUTPUT_BIAS = "output.linears.0.weight", "output.linears.0.bias"


@dataclass(frozen=True)
class Foreign:
    reader: CheckpointReader
    source: Side
    target: Side
    mapping: Mapping
    metric: Metric = "bleu"
    unwritten: Sequence[str] = ()
    """Tokens that its toolkit never writes, beside padding and start."""
    length_penalty: float = USUAL_LENGTH_PENALTY
    stop_early: bool = False


def read_settings[T](reader: CheckpointReader, settings: object, kind: type[T], name: str) -> T:
    """Refuses the model at once if its settings cannot be read, because all other checks need them."""
    try:
        return msgspec.convert(settings, kind, strict=False)
    except msgspec.ValidationError as error:
        reader.refuse(f"{name}: {str(error).replace('`$.', '`')}")
        raise reader.refusal() from error


def write_run(foreign: Foreign, folder: Path, metric: Metric | None) -> None:
    reader, config, weights = foreign.reader, foreign.mapping.config, dict(foreign.mapping.weights)
    source, target = (
        side.settled(reader, len(weights[name]) if len(weights[name]) > 1 else None)
        for side, name in [(foreign.source, _SOURCE_ROWS), (foreign.target, _TARGET_ROWS)]
    )
    reader.check()

    weights[_SOURCE_ROWS] = weights[_SOURCE_ROWS][source.order]
    for name in (_TARGET_ROWS, _OUTPUT_WEIGHT, _OUTPUT_BIAS):
        weights[name] = weights[name][target.order]
    if config.head == "bottleneck" and weights[_OUTPUT_WEIGHT].equal(weights[_TARGET_ROWS]):
        config = msgspec.structs.replace(config, tie_embedding=True)
        weights["output.tied_bias"] = weights.pop(_OUTPUT_BIAS)
        del weights[_OUTPUT_WEIGHT]

    source_tokenizer, target_tokenizer = source.tokenizer(), target.tokenizer()
    source_tokenizer.save(folder, "source")
    target_tokenizer.save(folder, "target")
    bans = {
        PAD,
        START,
        *(id_ for id_, token in enumerate(target_tokenizer.tokens) if token in foreign.unwritten),
    }
    spells_out = target.scheme.units == "characters" and source.scheme.units != "characters"
    spec = ModelSpec(
        source=source.config,
        target=target.config,
        architecture=msgspec.to_builtins(config),
        has_attention=config.attention != "none",
        length_cap=_CAP_FOR_SPELLING_OUT if spells_out else _GENEROUS_CAP,
        copies_unknown=source.has_words and target.has_words and config.attention != "none",
        metric=metric or foreign.metric,
        provenance=Provenance(data=f"Imported from {reader.toolkit} ({reader.path.name})"),
        bans=sorted(bans),
        length_penalty=foreign.length_penalty,
        stop_early=foreign.stop_early,
    )
    save_tensors(folder / WEIGHTS, weights)
    RUN_FORMAT.write(folder, RunRecord(spec, checksums_of(folder), finished=True))
