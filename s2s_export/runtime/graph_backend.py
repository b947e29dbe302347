"""A backend over an encoder graph and a step graph, whichever library runs them."""

from abc import ABC, abstractmethod
from typing import Any

from s2s_export.runtime.backend import Candidates, Decoding, Ids, TokenCounts, Trail
from s2s_export.runtime.options import DecodeOptions

Memory = dict[str, Any]
"""The encoder's outputs that every step reads, each [batch, ...], in the library's own arrays."""


class GraphBackend(ABC):
    def __init__(self, counts: TokenCounts) -> None:
        self.counts = counts

    @abstractmethod
    def run_encoder(self, source: Ids, lengths: Ids) -> tuple[Any, Memory]: ...

    @abstractmethod
    def run_step(
        self, tokens: Ids, parents: Ids, count: int, state: Any, memory: Memory, attention: bool
    ) -> tuple[Any, Candidates]: ...

    def run_search(
        self, beam_size: int, cap: int, state: Any, memory: Memory, attention: bool
    ) -> Trail | None:
        return None

    def encode(self, source: Ids, lengths: Ids, options: DecodeOptions) -> Decoding:
        return _GraphDecoding(self, *self.run_encoder(source, lengths), options.attention)


class _GraphDecoding:
    def __init__(self, backend: GraphBackend, state: Any, memory: Memory, attention: bool) -> None:
        self._backend, self._state, self._memory, self._attention = backend, state, memory, attention

    def step(self, tokens: Ids, parents: Ids, count: int) -> Candidates:
        self._state, candidates = self._backend.run_step(
            tokens, parents, count, self._state, self._memory, self._attention
        )
        return candidates

    def search_alone(self, beam_size: int, cap: int) -> Trail | None:
        return self._backend.run_search(beam_size, cap, self._state, self._memory, self._attention)

    def shrink(self, size: int, holes: list[int], movers: list[int]) -> None:
        # Filling holes copies one line for each that ends; taking the rest would copy them all.
        # The state needs no moving, as the next parents pick from it.
        for name, array in self._memory.items():
            for hole, mover in zip(holes, movers, strict=True):
                array[hole] = array[mover]
            self._memory[name] = array[:size]
