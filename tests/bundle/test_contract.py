"""The runtime follows the table of graphs, and needs to know nothing else about a model."""

import shutil

import numpy as np
import onnx_ir as ir
import pytest
from msgspec.structs import replace

from s2s_export import BundleError, OptionError, Translator
from s2s_export.bundle.contract import Condition, Graph
from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import BUNDLE_FORMAT, Manifest
from s2s_export.bundle.stored import checksums_of
from s2s_export.export.passes.editing import IR_VERSION, OPSET, Editor, tidy, to_bytes
from s2s_export.export.search_graph.loop import search_graph
from s2s_export.export.trace import trace_graphs
from s2s_export.model.graphs import graph_modules
from s2s_export.run.folder import Run
from s2s_export.runtime.backends import onnx as backend
from s2s_export.runtime.backends.cuda import provider
from s2s_export.runtime.backends.protocol import token_counts
from s2s_export.runtime.backends.session import open_session
from s2s_export.runtime.options import DecodeOptions
from samples import captions
from strict_device import StrictGpu

LINES = ["twelve", "nine thousand and one", "six hundred forty-two", "ten"]


def edited(bundle, folder, **changes):
    manifest = BUNDLE_FORMAT.read(copy := shutil.copytree(bundle, folder / "edited"))
    BUNDLE_FORMAT.write(copy, replace(manifest, **changes))
    return copy


def test_a_graph_opens_when_a_batch_first_meets_its_condition(monkeypatch):
    opened = []
    monkeypatch.setattr(
        backend,
        "open_session",
        lambda graph, *rest, **more: opened.append(graph.row.file) or open_session(graph, *rest, **more),
    )
    translator, lines = Translator(device="cpu", exact=True, threads=2), captions(60)
    alone = [translator.translate(line).text for line in lines]
    assert opened == ["encoder.onnx", "decoder.cpu.onnx"]
    assert [found.text for found in translator.translate_batch(lines)] == alone
    assert opened[2:] == ["encoder.cpu.onnx"]


def test_rows_from_a_later_release_are_skipped(numbers, tmp_path):
    rows = Bundle(numbers / "bundle").manifest.graphs
    later = [
        Graph("steps.onnx", "several_steps", "int4", "cpu"),
        replace(rows[0], file="copying.onnx", requires=("copying",)),
        replace(rows[0], file="npu.onnx", device="npu"),
    ]
    translator = Translator(edited(numbers / "bundle", tmp_path, graphs=later + rows), device="cpu")
    assert (translator.exact, translator.translate("twelve").text) == (False, "12")


def test_a_bundle_that_needs_an_unknown_feature_is_refused(numbers, tmp_path):
    rows = [replace(row, requires=("copying",)) for row in Bundle(numbers / "bundle").manifest.graphs]
    with pytest.raises(BundleError, match="needs copying: upgrade"):
        Translator(edited(numbers / "bundle", tmp_path, graphs=rows))


def test_a_row_cannot_name_a_file_that_is_not_listed(numbers, tmp_path):
    rows = [replace(row, file="../other") for row in Bundle(numbers / "bundle").manifest.graphs]
    with pytest.raises(BundleError, match="not one of its files"):
        Translator(edited(numbers / "bundle", tmp_path, graphs=rows))


def two_members(model, roles):
    """Runs the graph twice, each time on a state and a memory of its own, as an ensemble would."""
    shared = {it.name: ir.val(it.name, it.dtype, it.shape) for it in model.graph.inputs if it.name in roles}
    graph = ir.Graph(list(shared.values()), [], nodes=[], name="ensemble", opset_imports={"": OPSET})
    for member in "ab":
        own = {
            it.name: ir.val(f"{it.name}_{member}", it.dtype, it.shape)
            for it in model.graph.inputs
            if it.name not in roles
        }
        graph.inputs.extend(own.values())
        for name, value in Editor(graph).inline(model.graph, shared | own).items():
            if name not in roles or member == "b":
                declared = next(it for it in model.graph.outputs if it.name == name)
                value.name = name if name in roles else f"{name}_{member}"
                value.type, value.shape = declared.type, declared.shape
                graph.outputs.append(value)
    tidy(ensemble := ir.Model(graph, ir_version=IR_VERSION))
    return ensemble


@pytest.fixture(scope="module")
def foreign(numbers, tmp_path_factory):
    """A bundle with two state tensors, other names for its memory, and no architecture."""
    folder, run = tmp_path_factory.mktemp("foreign"), Run.open(numbers / "run")
    traced = trace_graphs(*graph_modules(run.best_model(), run.spec.banned_ids))
    fixed = ["source", "lengths", "tokens", "parents", "count", "log_probs", "candidates", "attention"]
    encoder, step = (two_members(model, fixed) for model in traced)
    loop = search_graph(step, DecodeOptions(), token_counts(run).allowed, attention=False)
    table = {
        Graph("first", "encoder", "fp32", "any"): encoder,
        Graph("next", "step", "fp32", "any"): step,
        Graph("all", "search", "fp32", "cpu", when=Condition(max_lines=1, beam_size=5)): loop,
    }
    for row, model in table.items():
        (folder / row.file).write_bytes(to_bytes(model))
    run.source.save(folder, "source")
    run.target.save(folder, "target")
    spec = replace(run.spec, architecture={})
    BUNDLE_FORMAT.write(
        folder, Manifest(spec, list(table), ("state_a", "state_b"), files=checksums_of(folder))
    )
    return folder


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_model_from_outside_the_family_may_have_several_state_tensors(
    s2s, numbers, foreign, monkeypatch, device
):
    monkeypatch.setattr(provider, "Gpu", StrictGpu)
    translator, ours = (
        Translator(foreign, device=device),
        Translator(numbers / "bundle", device="cpu", exact=True),
    )
    expected = ours.translate_batch(LINES)
    for found in (translator.translate_batch(LINES), map(translator.translate, LINES)):
        for result, wanted in zip(found, expected, strict=True):
            assert result.text == wanted.text
            np.testing.assert_allclose(result.log_probs, wanted.log_probs, atol=1e-4)
    assert translator.score(["twelve"], ["12"])[0].score == pytest.approx(expected[0].score, abs=1e-4)
    assert "Formats     onnx" in s2s("info", foreign)[1]


def test_the_manifest_says_whether_there_is_attention(numbers, tmp_path):
    spec = replace(Bundle(numbers / "bundle").spec, has_attention=False)
    with pytest.raises(OptionError, match="no attention"):
        Translator(edited(numbers / "bundle", tmp_path, spec=spec)).translate("twelve", attention=True)
