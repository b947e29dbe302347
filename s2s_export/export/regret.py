"""The probability that a variant gives up, in the exact model's eyes, by preferring other tokens.

BLEU or an error rate moves by chance whenever rounding tips a near tie. Such a tie costs almost nothing here,
and each token is a measurement, so a few lines are enough.
"""

from collections.abc import Sequence

import numpy as np

from s2s_export.runtime.backend import EVERY_TOKEN, Backend, Floats
from s2s_export.runtime.batching import pad, plan_batches
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.tokenizers import START

_ONE_ROW_A_LINE = DecodeOptions(beam_size=1)


def summed_regrets(
    exact: Backend,
    variant: Backend,
    sources: Sequence[Sequence[int]],
    targets: Sequence[Sequence[int]],
    banned_ids: list[int],
) -> Floats:
    """[line]. Both read each target. At each place: p(exact's best token) - p(the variant's best)."""
    regrets = np.zeros(len(sources), np.float32)
    for batch in plan_batches([len(source) for source in sources], _ONE_ROW_A_LINE, workers=1):
        source = pad([sources[line] for line in batch])
        judge, judged = (backend.encode(*source, _ONE_ROW_A_LINE) for backend in (exact, variant))
        inputs, lengths = pad([[START, *targets[line][:-1]] for line in batch])  # [batch, time]
        rows = np.arange(len(batch))
        for time in range(inputs.shape[1]):
            tokens, parents = inputs[:, time, None], rows[:, None]
            log_probs = judge.step(tokens, parents, EVERY_TOKEN).distribution()[:, 0]  # [batch, vocabulary]
            log_probs[:, banned_ids] = -np.inf
            chosen = judged.step(tokens, parents, 1).tokens[:, 0, 0]
            regrets[batch] += (np.exp(log_probs.max(1)) - np.exp(log_probs[rows, chosen])) * (time < lengths)
    return regrets
