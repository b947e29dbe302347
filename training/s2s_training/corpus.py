"""A corpus's three parts, and the split of one that has no validation part."""

import hashlib
import logging
import random
from dataclasses import dataclass, field, replace

from s2s_export.bundle.spec import Provenance
from s2s_export.errors import InputError
from s2s_export.text.pairs import Pair, usable_pairs
from s2s_export.text.tokenizers import TokenizerConfig

log = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.05
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 20, 1000


@dataclass(frozen=True)
class Corpus:
    train: list[Pair]
    valid: list[Pair] | None = None
    test: list[Pair] | None = None
    provenance: Provenance = field(default_factory=Provenance)
    language: str = ""
    """The sources', where it is known."""

    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in (self.train, self.valid, self.test):
            for source, target in part or []:
                digest.update(f"{source}\n{target}\n".encode())
            digest.update(b"\0")
        return digest.hexdigest()

    def ready(self, source: TokenizerConfig) -> Corpus:
        """Without empty pairs, and with a validation part."""
        train = usable_pairs(self.train, "training")
        test = None if self.test is None else usable_pairs(self.test, "test")
        if self.valid is not None:
            return replace(self, train=train, valid=usable_pairs(self.valid, "validation"), test=test)
        train, valid = hold_out(train, source)
        log.info("Held out %d pairs for validation.", len(valid))
        return replace(self, train=train, valid=valid, test=test)


def hold_out(pairs: list[Pair], source: TokenizerConfig) -> tuple[list[Pair], list[Pair]]:
    """Splits by source as the model will see it, so that no source is on both sides."""
    keys = [source.fold_case(source.clean(text)) for text, _ in pairs]
    distinct = list(dict.fromkeys(keys))
    if len(distinct) < 2:
        raise InputError("training needs at least two different sources, or validation files")
    wanted = min(max(round(len(distinct) * _HELD_OUT_SHARE), _FEWEST_HELD_OUT), _MOST_HELD_OUT)
    # The split ignores the training seed, so that runs with different seeds can be compared.
    held = set(random.Random(0).sample(distinct, min(wanted, max(1, len(distinct) // 5))))
    return (
        [pair for pair, key in zip(pairs, keys, strict=True) if key not in held],
        [pair for pair, key in zip(pairs, keys, strict=True) if key in held],
    )
