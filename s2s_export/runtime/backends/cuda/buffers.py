"""One padded shape's buffers on the device, and a step bound to them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnxruntime import RunOptions

from s2s_export.bundle import contract
from s2s_export.runtime.backends.cuda.provider import Buffer, Gpu
from s2s_export.runtime.backends.protocol import EVERY_TOKEN, Ids
from s2s_export.runtime.backends.session import Session
from s2s_export.text.tokenizers import PAD

_SHORTEST_SOURCE = 16
_DTYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32, "tensor(float16)": np.float16}
_RESULTS = contract.LOG_PROBS, contract.CANDIDATES, contract.ATTENTION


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

    def __init__(
        self, gpu: Gpu, step: Session, shape: Shape, vocabulary: int, state_names: Sequence[str]
    ) -> None:
        self.shape, self._gpu, self._vocabulary = shape, gpu, vocabulary
        self._declared = {port.name: port for port in [*step.get_inputs(), *step.get_outputs()]}
        fed = [port.name for port in step.get_inputs() if port.name not in (contract.COUNT, *state_names)]
        self.inputs = {name: self._allocate(name) for name in fed}
        # There are two, because a capture runs its first step three times on the same state.
        self.states = [{it: self._allocate(contract.next_name(it)) for it in state_names} for _ in range(2)]
        self._results: dict[int, dict[str, Buffer]] = {}

    @property
    def size_in_bytes(self) -> int:
        groups = [self.inputs, *self.states, *self._results.values()]
        return sum(buffer.tensor_size_in_bytes() for group in groups for buffer in group.values())

    def results(self, count: int) -> dict[str, Buffer]:
        if count not in self._results:
            wanted = (contract.DISTRIBUTION, contract.ATTENTION) if count == EVERY_TOKEN else _RESULTS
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
        binding.bind_cpu_input(contract.SOURCE, padded_source)
        binding.bind_cpu_input(contract.LENGTHS, padded_lengths)
        for name in encoder.output_names:
            if (state := self.states[0].get(name)) is not None:
                shape, dtype = [self.shape.batch, 1, *state.shape()[2:]], _DTYPES[self._declared[name].type]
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
        next_state = {contract.next_name(name): buffer for name, buffer in buffers.states[1 - side].items()}
        self.outputs = buffers.results(count) | next_state
        for name, buffer in (buffers.inputs | buffers.states[side]).items():
            self._binding.bind_ortvalue_input(name, buffer)
        ranked = np.array([1 if count == EVERY_TOKEN else count], np.int64)
        self._binding.bind_cpu_input(contract.COUNT, ranked)  # TopK reads it on the host
        for name, buffer in self.outputs.items():
            self._binding.bind_ortvalue_output(name, buffer)

    def run(self) -> None:
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding, self._options)
