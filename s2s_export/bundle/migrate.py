"""Upgrades the JSON of a run or a bundle in an older format as it is read. Files on disk stay as they are."""

from collections.abc import Iterator
from typing import Any

FORMAT_VERSION = 2

Fields = dict[str, Any]


def migrate(fields: Fields, version: int) -> Fields:
    for older in range(version, FORMAT_VERSION):
        fields = _MIGRATIONS[older](fields)
    return fields


def _from_format_1(fields: Fields) -> Fields:
    model = fields["spec"]["architecture"]
    fields = fields | {"spec": fields["spec"] | {"has_attention": model["attention"] != "none"}}
    if fields["format"] == "s2s-run":
        return fields
    graphs = [row for row in _format_1_graphs(model, fields["files"]) if row["file"] in fields["files"]]
    exported = {row["precision"] for row in graphs}
    quality = {
        precision: report | {"variant_figure": report["fast_figure"], "passed": precision in exported}
        for precision in ("int8", "fp16")
        if (report := fields.get(precision))
    }
    return fields | {"graphs": graphs, "state": ["state"], "quality": quality}


def _format_1_graphs(model: Fields, files: Fields) -> Iterator[Fields]:
    """Yields the rows that format 1 implied by file names and sizes.

    Its two step graphs for greedy batches get no row: the general steps give the same results.
    """
    large, one_line = model["decoder_size"] >= 512, {"max_lines": 1}
    parts = model["decoder_layers"] * (2 if model["cell"] == "lstm" else 1)
    wide = {"distinct_parents": parts * model["decoder_size"] >= 1024}

    def row(file: str, role: str, precision: str, device: str, **rest: Any) -> Fields:
        weights = "weights.int8.safetensors" if precision == "int8" else "weights.safetensors"
        return {
            "file": file,
            "role": role,
            "precision": precision,
            "device": device,
            "weights": weights,
        } | rest

    shortlist = "shortlist.npz" if "shortlist.npz" in files else None
    encoder = row("encoder.int8.onnx", "encoder", "int8", "cpu", shortlist=shortlist)
    if large:
        yield encoder | {"when": one_line, "parallel": True}
    yield encoder
    yield row("decoder.int8.onnx", "step", "int8", "cpu", **wide)
    for size, file in [(1, "greedy.int8.onnx"), (5, "beam5.int8.onnx")]:
        yield row(file, "search", "int8", "cpu", when=one_line | {"beam_size": size}, parallel=large)
    yield row("encoder.fp16.onnx", "encoder", "fp16", "cuda")
    yield row("decoder.fp16.onnx", "step", "fp16", "cuda")
    yield row("encoder.cpu.onnx", "encoder", "fp32", "cpu", when={"min_lines": 8}, parallel=large)
    yield row("decoder.cpu.onnx", "step", "fp32", "cpu", parallel=large, **wide)
    for name, role in [("encoder", "encoder"), ("decoder", "step")]:
        yield row(f"{name}.onnx", role, "fp32", "any", parallel=large, **wide)
        yield row(f"{name}.pt", role, "fp32", "any", format="torchscript", weights=None)


_MIGRATIONS = {1: _from_format_1}
