"""A corpus's three parts, which share no source."""

import hashlib
import logging
import random
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from s2s_export.bundle.spec import Provenance
from s2s_export.errors import InputError
from s2s_export.run.folder import MAX_VALIDATION_LINES, Run
from s2s_export.runtime.backends.protocol import Ids
from s2s_export.text.pairs import Pair, usable_pairs
from s2s_export.text.tokenizers import TokenizerConfig
from s2s_training.overlap import probably_trained_on, source_hashes, trained_sources

log = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.05
_MIN_HELD_OUT, _MAX_HELD_OUT = 20, 1000


@dataclass(frozen=True)
class Corpus:
    train: list[Pair]
    valid: list[Pair] | None = None
    test: list[Pair] | None = None
    provenance: Provenance = field(default_factory=Provenance)
    language: str = ""
    """This is the language of the sources, if it is known."""

    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in (self.train, self.valid, self.test):
            for source, target in part or []:
                digest.update(f"{source}\n{target}\n".encode())
            digest.update(b"\0")
        return digest.hexdigest()

    def ready(self, source: TokenizerConfig, parent: Run | None = None, begun: Run | None = None) -> Corpus:
        """Drops empty pairs, and ensures a validation part that neither this training nor `parent` has seen.

        A run that has `begun` keeps the lines that it held out.
        """

        def hashes(pairs: list[Pair]) -> Ids:
            return source_hashes((text for text, _ in pairs), source)

        train = usable_pairs(self.train, "training")
        parts = {
            name: usable_pairs(pairs, name)
            for name, pairs in [("validation", self.valid), ("test", self.test)]
            if pairs is not None
        }
        keys = hashes(train)
        for name, pairs in parts.items():
            kept = _apart_from(keys, hashes(pairs), name)
            train, keys = list(compress(train, kept)), keys[kept]
        if (valid := parts.get("validation")) is None:
            held = np.isin(
                keys, source_hashes(begun.validation(), source) if begun else _hold_out(keys, parent)
            )
            train, valid = list(compress(train, ~held)), list(compress(train, held))
            log.info("Held out %d pairs for validation.", len(valid))
        if parent is not None:
            valid = _unseen(valid, np.isin(hashes(valid), trained_sources(parent)), parent)
        return replace(self, train=train, valid=valid, test=parts.get("test"))


def _apart_from(train: Ids, other: Ids, name: str) -> np.ndarray:
    """Returns [training pair] bool, which is true for the pairs to keep."""
    shared = np.isin(train, other)
    if shared.all():
        raise InputError(f"every training source is also a {name} source: give {name} files with other lines")
    if shared.any():
        log.warning(
            "%d of %d %s lines are also training lines: kept %d pairs out of training.",
            *(np.isin(other, train).sum(), len(other), name, shared.sum()),
        )
    return ~shared


def _hold_out(keys: Ids, parent: Run | None) -> list[int]:
    """Returns the hashes of the sources to validate on."""
    distinct = list(dict.fromkeys(keys.tolist()))
    if len(distinct) < 2:
        raise InputError("training needs at least two different sources, or validation files")
    if parent is not None and (seen := probably_trained_on(parent, np.array(distinct))).any():
        log.info("%s was trained on %d of these %d sources.", parent.folder, seen.sum(), len(distinct))
        # Its own validation lines stay held out, with only the usual share of the new lines.
        earlier = set(source_hashes(parent.validation(), parent.spec.source).tolist())
        unseen = list(compress(distinct, ~seen))
        # Together they fit into a run's validation sample, from which a resumed training takes them.
        held = [key for key in unseen if key in earlier][: MAX_VALIDATION_LINES - _MAX_HELD_OUT]
        if held := held + _sample([key for key in unseen if key not in earlier]):
            return held
    return _sample(distinct) or distinct[:1]


def _sample(keys: list[int]) -> list[int]:
    wanted = min(max(round(len(keys) * _HELD_OUT_SHARE), _MIN_HELD_OUT), _MAX_HELD_OUT, len(keys) // 5)
    # The split ignores the training seed, so that runs with different seeds can be compared.
    return random.Random(0).sample(keys, wanted)


def _unseen(valid: list[Pair], seen: np.ndarray, parent: Run) -> list[Pair]:
    if seen.all():
        log.warning(
            "%s was trained on all %d validation lines: their scores will be too high.",
            parent.folder,
            len(valid),
        )
        return valid
    if seen.any():
        log.warning(
            "Left out %d of %d validation lines, which %s was trained on.",
            seen.sum(),
            len(valid),
            parent.folder,
        )
    return list(compress(valid, ~seen))
