"""The target tokens that a line may use in the int8 variant."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from s2s_export.runtime.backends.protocol import Ids
from s2s_export.text.tokenizers import PAD

_LAST = np.iinfo(np.int32).max
_VECTOR = 16


@dataclass(frozen=True)
class Shortlist:
    common: Ids
    """Every line may use these target ids [common]."""
    likely: Ids
    """[source vocabulary, rank]: further targets for each source token, padded with PAD."""

    @classmethod
    def load(cls, content: bytes) -> Shortlist:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return cls(arrays["common"].astype(np.int32), arrays["likely"].astype(np.int32))

    def save(self, path: Path) -> None:
        smallest = np.min_scalar_type(max(self.common.max(), self.likely.max()))
        np.savez_compressed(path, common=self.common.astype(smallest), likely=self.likely.astype(smallest))

    def for_lines(self, source: Ids) -> Ids:
        """Returns the targets [batch, shortlist] of source [batch, source], padded with PAD."""
        likely = self.likely[source].reshape(len(source), -1)
        likely.sort(axis=1)
        likely[:, 1:][likely[:, 1:] == likely[:, :-1]] = _LAST
        likely[likely == PAD] = _LAST
        likely.sort(axis=1)
        likely = likely[:, : np.count_nonzero(likely.min(axis=0) != _LAST)]
        common, own = len(self.common), likely.shape[1]
        # With the graph's extra column this fills whole SIMD vectors. A partial one slows MatMul by a third.
        width = common + (own // _VECTOR + 1) * _VECTOR - 1
        targets = np.full((len(source), width), PAD, np.int64)
        targets[:, :common] = self.common
        targets[:, common : common + own] = np.where(likely == _LAST, PAD, likely)
        return targets
