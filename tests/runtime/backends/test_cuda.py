from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from family import name, pairwise_models
from s2s_export import DeviceError, Translator, api
from s2s_export.bundle.folder import Bundle
from s2s_export.export.checks.parity import check_parity
from s2s_export.run.folder import Run
from s2s_export.runtime.backends.devices import gpu_count
from samples import BOTH_FORMATS, MULTI30K, captions, number_pairs, set_options, write_pairs

pytestmark = pytest.mark.cuda
needs_torch_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


@needs_torch_gpu
@pytest.mark.parametrize("keys", pairwise_models(), ids=name)
def test_a_run_trained_on_a_gpu_passes_parity_on_both_devices(s2s, tmp_path, keys):
    pairs, run, bundle = (
        write_pairs(tmp_path / "pairs", number_pairs(100)),
        tmp_path / "run",
        tmp_path / "bundle",
    )
    settings = set_options(model=keys, training={"epochs": 8, "batch_size": 16, "teacher_forcing": 0.95})
    assert (
        s2s("train", "--pairs", pairs, "--recipe", "none", *settings, "--device", "cuda", "--out", run)[0]
        == 0
    )
    assert s2s("export", run, "--out", bundle, "--format", "torchscript")[0] == 0
    assert s2s("verify", bundle, run, "--device", "cuda", *BOTH_FORMATS)[0] == 0


@needs_torch_gpu
def test_the_shipped_model_is_exact_as_torchscript_on_cuda(s2s, shipped_run, tmp_path):
    assert s2s("export", shipped_run, "--out", tmp_path / "bundle", "--format", "torchscript")[0] == 0
    assert Translator(tmp_path / "bundle", backend="torchscript").device == "cuda:0"
    results = check_parity(Bundle(tmp_path / "bundle"), Run.open(shipped_run), captions(200), "cuda")
    assert np.max([result.difference for result in results.results]) <= 1e-4
    with pytest.raises(DeviceError):
        Translator(tmp_path / "bundle", backend="torchscript", device="cuda:99")


@pytest.mark.skipif(not gpu_count(), reason="the driver finds no GPU")
def test_the_shipped_bundle_is_exact_on_onnx_runtime_s_cuda_provider(shipped_run):
    assert Translator(device="cuda").device == "cuda:0"
    assert api.verify(MULTI30K, shipped_run, lines=captions(200), device="cuda").passed


@pytest.mark.skipif(not gpu_count(), reason="the driver finds no GPU")
@pytest.mark.parametrize("exact", [True, False])
def test_the_step_is_all_on_the_gpu_and_a_line_does_not_depend_on_its_batch(exact):
    translator, lines = Translator(MULTI30K, device="cuda", exact=exact), captions(100)
    parts = translator.pipeline.backend.step.get_provider_graph_assignment_info()
    assert {part.ep_name for part in parts} == {"CUDAExecutionProvider"}
    with ThreadPoolExecutor(4) as pool:
        alone = [found.text for found in pool.map(translator.translate, lines)]
    assert alone == [found.text for found in translator.translate_batch(lines)]
