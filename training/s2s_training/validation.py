"""Scoring a model on held-out pairs: by decoding, through the runtime's own search, and by loss."""

import math

import numpy as np
import torch

from s2s_export.evaluation.metrics import Scorer, translate_and_score
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.run.folder import Run
from s2s_export.runtime.options import DecodeOptions
from s2s_export.text.pairs import References
from s2s_training.examples import Examples
from s2s_training.objective import Objective

_BATCH_SIZE = 128


def decode_and_score(run: Run, model: Seq2Seq, references: References, beam_size: int) -> Scorer:
    options = DecodeOptions(beam_size=beam_size, batch_size=_BATCH_SIZE)
    return translate_and_score(run.pipeline(model), references, options)


@torch.no_grad()
def loss_scores(
    model: Seq2Seq, examples: Examples, free_running: bool, most_batches: int | None = None
) -> dict[str, float]:
    """Returns the cross-entropy per token with teacher forcing, and without it if asked."""
    objective = Objective(model)
    batches = examples.batch_rows(_BATCH_SIZE, np.random.default_rng(0))[:most_batches]
    tokens = sum(int(examples.target.lengths[rows].sum()) for rows in batches)
    scores = {}
    for prefix, teacher in {"": True, **({"free_": False} if free_running else {})}.items():
        total = 0.0
        for rows in batches:
            batch = examples.batch(rows, model.device)
            total += objective(batch, [teacher] * batch.target.size(1)).item()
        scores[f"{prefix}loss"] = total / tokens
        scores[f"{prefix}perplexity"] = math.exp(min(total / tokens, 100))
    return scores
