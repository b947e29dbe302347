"""The CUDA backend's binding, padding and capture code, on the CPU provider."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from s2s_export import DeviceError, Translator
from s2s_export.runtime.backends import devices
from s2s_export.runtime.backends.cuda import backend, buffers, capture, provider
from samples import MULTI30K, captions
from strict_device import CapturingSession, StrictGpu, StrictSession

LINES = [*captions(11), "Hund", "", ", ".join(line[:-1] for line in captions(4))]


@pytest.fixture
def gpu(monkeypatch):
    device = StrictGpu()
    monkeypatch.setattr(provider, "Gpu", lambda index: device)
    return device


def on_device(exact=True, path=MULTI30K):
    return Translator(path, device="cuda", exact=exact)


def assert_same(found, expected, tolerance=1e-4):
    for ours, theirs in zip(found, expected, strict=True):
        assert [t.tokens for t in (ours, *ours.alternatives)] == [
            t.tokens for t in (theirs, *theirs.alternatives)
        ]
        np.testing.assert_allclose(ours.log_probs, theirs.log_probs, atol=tolerance)
        np.testing.assert_allclose(ours.attention or 0, theirs.attention or 0, atol=tolerance)


def assert_right_and_captured(exact, gpu, **options):
    translator = on_device()
    for lines in (LINES, LINES[::-1], LINES[:1]):  # the second meets the buffers that the first has used
        assert_same(translator.translate_batch(lines, **options), exact.translate_batch(lines, **options))
    _, plain, captured = gpu.sessions
    assert translator.pipeline.backend.captures.trusted > 0
    assert captured.runs > 2 * plain.runs


@pytest.mark.parametrize(
    "options", [{"beam_size": 1}, {"beam_size": 3, "n_best": 3, "attention": True}], ids=str
)
def test_the_device_path_gives_the_ordinary_path_s_results(exact, gpu, options):
    assert_right_and_captured(exact, gpu, **options)


def one_state_buffer(monkeypatch):
    def allocate(self, *arguments):
        original(self, *arguments)
        self.states[1] = self.states[0]

    original = buffers.Buffers.__init__
    monkeypatch.setattr(buffers.Buffers, "__init__", allocate)


def a_buffer_that_moves(monkeypatch):
    def run(self):
        self._binding.bind_ortvalue_output(
            "attention", moved := StrictGpu().allocate(self.outputs["attention"].shape(), "f")
        )
        kept.append(moved)
        original(self)

    original, kept = buffers.BoundStep.run, []
    monkeypatch.setattr(buffers.BoundStep, "run", run)


def a_host_array_changed_after_binding(monkeypatch):
    def bind(self, session, held, *arguments):
        original(self, session, held, *arguments)
        self._binding.bind_cpu_input("tokens", held.inputs["tokens"].numpy())

    original = buffers.BoundStep.__init__
    monkeypatch.setattr(buffers.BoundStep, "__init__", bind)


@pytest.mark.parametrize(
    "mistake", [one_state_buffer, a_buffer_that_moves, a_host_array_changed_after_binding]
)
def test_the_strict_device_catches_what_a_gpu_would(exact, gpu, monkeypatch, mistake):
    mistake(monkeypatch)
    with pytest.raises(AssertionError):
        assert_right_and_captured(exact, gpu, beam_size=1)


@pytest.mark.parametrize("fault", ["raises", "replays nothing"])
def test_a_faulty_capture_is_never_used(exact, gpu, monkeypatch, fault):
    def run(self, binding, options):
        if fault == "raises":
            raise RuntimeError("operation not permitted when stream is capturing")
        if id(binding) not in self.graphs:
            self.graphs[id(binding)] = StrictSession.run_with_iobinding(self, binding)

    monkeypatch.setattr(CapturingSession, "run_with_iobinding", run)
    translator = on_device()
    assert_same(
        translator.translate_batch(LINES[:4], beam_size=2), exact.translate_batch(LINES[:4], beam_size=2)
    )
    assert not translator.pipeline.backend.captures.enabled


def test_shapes_and_graphs_are_bounded(exact, gpu, monkeypatch):
    shapes = {
        buffers.Shape.around(batch, 5, source) for batch in range(1, 257) for source in range(1, 1025, 5)
    }
    assert len(shapes) == 9 * 7
    monkeypatch.setattr(backend, "_MAX_KEPT_SHAPES", 3)
    monkeypatch.setattr(capture, "_MAX_GRAPHS", 3)
    translator = on_device()
    for size in (1, 2, 3, 5, 1):
        assert_same(
            translator.translate_batch(LINES[:size], beam_size=1),
            exact.translate_batch(LINES[:size], beam_size=1),
        )
    assert len(translator.pipeline.backend._workspaces) == len(gpu.sessions[2].graphs) == 3


def test_many_threads_share_the_device(exact, gpu):
    translator = on_device()
    with ThreadPoolExecutor(4) as pool:
        assert_same(pool.map(translator.translate, LINES), exact.translate_batch(LINES))
    assert gpu.sessions[2].faults == []
    assert translator.pipeline.backend.captures.enabled


def test_a_batch_that_runs_out_of_memory_is_halved(exact, gpu):
    translator, gpu.most_rows = on_device(), 2
    assert_same(translator.translate_batch(LINES, beam_size=1), exact.translate_batch(LINES, beam_size=1))
    gpu.most_rows = 0
    with pytest.raises(DeviceError, match="one line does not fit"):
        translator.translate("Ein Hund.", beam_size=7)


def test_scoring_on_the_device(exact, gpu):
    pairs = LINES[:3], ["A man.", "", "A 🙂 runs far."]
    assert_same(on_device().score(*pairs), exact.score(*pairs))


def test_the_default_variant_on_the_device_is_fp16(exact, gpu):
    translator = on_device(exact=False)
    ports = {port.name: port.type for port in gpu.sessions[1].get_outputs()}
    assert (translator.exact, ports["next_state"], ports["log_probs"]) == (
        False,
        "tensor(float16)",
        "tensor(float)",
    )
    assert_same(
        translator.translate_batch(LINES[:6], beam_size=1),
        exact.translate_batch(LINES[:6], beam_size=1),
        0.05,
    )
    long = translator.translate("ein Hund und " * 333, beam_size=1, max_length=60, attention=True)
    assert np.isfinite([*long.log_probs, *np.ravel(long.attention)]).all()
    assert len(long.source_tokens) == 999


def test_missing_cudnn_shows_on_opening_and_auto_says_so_once(gpu, monkeypatch):
    def run(*_):
        raise RuntimeError("cuDNN is unavailable\nand a long story")

    monkeypatch.setattr(StrictSession, "run_with_iobinding", run)
    with pytest.raises(DeviceError, match=r"\(cuDNN is unavailable\).*\.\[cuda\]"):
        on_device()
    monkeypatch.setattr(devices, "gpu_count", lambda: 1)
    with warnings.catch_warnings(record=True, action="default") as said:
        assert [Translator().device for _ in range(2)] == ["cpu", "cpu"]
    assert [str(warning.message)[:13] for warning in said] == ["using the CPU"]


@pytest.mark.skipif(devices.gpu_count() is not None, reason="needs a machine without an NVIDIA driver")
def test_each_obstacle_has_its_own_fix(monkeypatch):
    if provider.CUDA not in provider.onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    with pytest.raises(DeviceError, match="no NVIDIA driver"):
        Translator(device="cuda")
    monkeypatch.setattr(devices, "gpu_count", lambda: 1)
    with pytest.raises(DeviceError, match="cuda:1, as the driver finds 1"):
        Translator(device="cuda:1")
    with pytest.raises(DeviceError, match="CUDA and cuDNN"):  # the provider itself fails to load here
        Translator(device="cuda:0")
