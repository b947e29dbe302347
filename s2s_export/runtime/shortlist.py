"""The target tokens that a line may use in the fast form."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from s2s_export.runtime.backend import Ids
from s2s_export.text.tokenizers import PAD

_LAST = np.iinfo(np.int32).max
_VECTOR = 16


@dataclass(frozen=True)
class Shortlist:
    common: Ids
    """[common]: the targets that every line may use."""
    likely: Ids
    """[source vocabulary, rank]: further targets for each source token, filled up with PAD."""

    @classmethod
    def load(cls, content: bytes) -> Shortlist:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return cls(arrays["common"], arrays["likely"])

    def save(self, path: Path) -> None:
        np.savez(path, common=self.common.astype(np.int32), likely=self.likely.astype(np.int32))

    def for_lines(self, source: Ids) -> Ids:
        """source [batch, source] gives [batch, shortlist]: each line's own targets, filled up with PAD."""
        likely = self.likely[source].reshape(len(source), -1)
        likely.sort(axis=1)
        likely[:, 1:][likely[:, 1:] == likely[:, :-1]] = _LAST
        likely[likely == PAD] = _LAST
        likely.sort(axis=1)
        likely = likely[:, : np.count_nonzero(likely.min(axis=0) != _LAST)]
        common, own = len(self.common), likely.shape[1]
        # With the column that the graph adds, whole vectors: a ragged end slows the product by a third.
        width = common + (own // _VECTOR + 1) * _VECTOR - 1
        targets = np.full((len(source), width), PAD, np.int64)
        targets[:, :common] = self.common
        targets[:, common : common + own] = np.where(likely == _LAST, PAD, likely)
        return targets
