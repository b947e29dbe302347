"""The CUDA backend's device, played by the CPU provider, and as unforgiving as a GPU."""

import threading

import numpy as np

from s2s_export.runtime.backends.cuda.provider import Gpu
from s2s_export.runtime.backends.session import open_session


class StrictGpu(Gpu):
    kind = "cpu"

    def __init__(self, index=0):
        self.index, self.sessions, self.most_rows = index, [], 10**6

    def open(self, graph, capture=False):
        self.sessions.append((CapturingSession if capture else StrictSession)(open_session(graph)))
        return self.sessions[-1]

    def allocate(self, shape, dtype):
        if shape[0] > self.most_rows:
            raise RuntimeError("CUDA failure 2: out of memory")
        buffer = super().allocate(shape, dtype)
        buffer.update_inplace(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 10**9, dtype))
        return buffer


class StrictBinding:
    def __init__(self, binding):
        self.binding, self.places = binding, {}

    def bind_cpu_input(self, name, array):
        """CUDA copies it now, and never sees a later change."""
        self.places[name] = array.tobytes()
        self.binding.bind_cpu_input(name, array.copy())

    def bind_ortvalue_input(self, name, value):
        self.places[name] = value.data_ptr(), value.shape()
        self.binding.bind_ortvalue_input(name, value)

    def bind_ortvalue_output(self, name, value):
        self.places[name] = value.data_ptr(), value.shape()
        self.binding.bind_ortvalue_output(name, value)

    def bind_output(self, *arguments):
        self.binding.bind_output(*arguments)

    def synchronize_inputs(self):
        self.binding.synchronize_inputs()


class StrictSession:
    """It has no `run`, so nothing can pass through the host unbound."""

    def __init__(self, session):
        self.session, self.runs = session, 0
        self.get_inputs, self.get_outputs = session.get_inputs, session.get_outputs
        self.output_names = session.output_names

    def io_binding(self):
        return StrictBinding(self.session.io_binding())

    def run_with_iobinding(self, binding, options=None):
        self.runs += 1
        self.session.run_with_iobinding(binding.binding)


class CapturingSession(StrictSession):
    """A graph's first run executes three times. Later ones need the same thread, addresses and shapes."""

    def __init__(self, session):
        super().__init__(session)
        self.graphs, self.faults = {}, []

    def run_with_iobinding(self, binding, options):
        graph_id = options.get_run_config_entry("gpu_graph_id")
        now = threading.get_ident(), dict(binding.places)
        times = 1 if graph_id in self.graphs else 3
        if self.graphs.setdefault(graph_id, now) != now:
            self.faults.append(graph_id)
            raise RuntimeError("illegal memory access")
        for _ in range(times):
            super().run_with_iobinding(binding)
