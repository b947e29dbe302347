"""One padded shape's buffers on the device, and a step bound to them."""

from typing import Any, NamedTuple

import numpy as np
from onnxruntime import RunOptions

from s2s_export.runtime.backend import EVERY_TOKEN, Ids
from s2s_export.runtime.cuda.provider import Buffer, Gpu
from s2s_export.runtime.ort import Session
from s2s_export.text.tokenizers import PAD

_SHORTEST_SOURCE = 16
_DTYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32, "tensor(float16)": np.float16}
_RESULTS = ("log_probs", "candidates", "attention")


class Shape(NamedTuple):
    """The sizes of the graphs' named axes."""

    batch: int
    beam: int
    source: int

    @classmethod
    def around(cls, batch: int, beam: int, source: int) -> Shape:
        """Powers of two, so that few shapes serve all batches."""
        return cls(1 << (batch - 1).bit_length(), beam, max(_SHORTEST_SOURCE, 1 << (source - 1).bit_length()))


class Buffers:
    """Nothing here moves or changes shape, as a CUDA graph replays on the addresses that it captured."""

    def __init__(self, gpu: Gpu, step: Session, shape: Shape, vocabulary: int) -> None:
        self.shape, self._gpu, self._vocabulary = shape, gpu, vocabulary
        self._declared = {port.name: port for port in [*step.get_inputs(), *step.get_outputs()]}
        fed = [port.name for port in step.get_inputs() if port.name not in ("count", "state")]
        self.inputs = {name: self._allocate(name) for name in fed}
        # Two, since a capture runs its first step three times, and must read the same state each time.
        self.states = [self._allocate("next_state"), self._allocate("next_state")]
        self._results: dict[int, dict[str, Buffer]] = {}

    @property
    def size_in_bytes(self) -> int:
        results = [buffer for buffers in self._results.values() for buffer in buffers.values()]
        return sum(
            buffer.tensor_size_in_bytes() for buffer in [*self.inputs.values(), *self.states, *results]
        )

    def results(self, count: int) -> dict[str, Buffer]:
        if count not in self._results:
            wanted = ("distribution", "attention") if count == EVERY_TOKEN else _RESULTS
            self._results[count] = {
                name: self._allocate(name, count) for name in wanted if name in self._declared
            }
        return self._results[count]

    def encode(self, encoder: Session, source: Ids, lengths: Ids) -> None:
        """Leaves the memory in `inputs`, and line i's first state in flat row i of `states[0]`."""
        padded_source = np.full((self.shape.batch, self.shape.source), PAD, np.int64)
        padded_source[: len(source), : source.shape[1]] = source
        padded_lengths = np.ones(self.shape.batch, np.int64)  # cuDNN checks no length, so each must be valid
        padded_lengths[: len(lengths)] = lengths
        binding = encoder.io_binding()
        binding.bind_cpu_input("source", padded_source)
        binding.bind_cpu_input("lengths", padded_lengths)
        for name in encoder.output_names:
            if name == "state":
                state, dtype = self.states[0], _DTYPES[self._declared[name].type]
                shape = [self.shape.batch, 1, state.shape()[2]]
                binding.bind_output(name, self._gpu.kind, self._gpu.index, dtype, shape, state.data_ptr())
            else:
                binding.bind_ortvalue_output(name, self.inputs[name])
        binding.synchronize_inputs()
        encoder.run_with_iobinding(binding)

    def _allocate(self, name: str, count: int = 0) -> Buffer:
        sizes: dict[Any, int] = self.shape._asdict() | {"count": count, "vocabulary": self._vocabulary}
        port = self._declared[name]
        return self._gpu.allocate(tuple(sizes.get(axis, axis) for axis in port.shape), _DTYPES[port.type])


class BoundStep:
    """A session's step from `states[side]` to the other state. A `graph_id` names its CUDA graph."""

    def __init__(
        self, session: Session, buffers: Buffers, side: int, count: int, graph_id: int | None = None
    ) -> None:
        self._session, self._binding, self._options = session, session.io_binding(), RunOptions()
        if graph_id is not None:
            self._options.add_run_config_entry("gpu_graph_id", str(graph_id))
        self.outputs = buffers.results(count) | {"next_state": buffers.states[1 - side]}
        for name, buffer in (buffers.inputs | {"state": buffers.states[side]}).items():
            self._binding.bind_ortvalue_input(name, buffer)
        ranked = 1 if count == EVERY_TOKEN else count
        self._binding.bind_cpu_input("count", np.array([ranked], np.int64))  # TopK reads it on the host
        for name, buffer in self.outputs.items():
            self._binding.bind_ortvalue_output(name, buffer)

    def run(self) -> None:
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding, self._options)
