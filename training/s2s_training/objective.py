"""The training loss, with the decoder fed the reference, its own best tokens, or a mix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, linear

from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.backend import Ids
from s2s_export.text.tokenizers import PAD, START
from s2s_training.examples import Batch


class VocabularySample(NamedTuple):
    """A batch's own targets and a few others, which stand in for all the rest in its softmax."""

    ids: Tensor  # [sample] int64, ascending
    log_weights: Tensor  # [sample] float32: for how many tokens each one stands

    @classmethod
    def draw(
        cls, targets: Ids, vocabulary: int, others: int, rng: np.random.Generator, device: torch.device
    ) -> "VocabularySample | None":
        """None where a sample would save little."""
        weights = np.zeros(vocabulary, np.float32)
        weights[targets] = 1
        rest = np.flatnonzero(weights == 0)
        if not 0 < 2 * others <= len(rest):
            return None
        weights[rng.choice(rest, others, replace=False)] = len(rest) / others
        ids = np.flatnonzero(weights)
        return cls(torch.from_numpy(ids).to(device), torch.from_numpy(np.log(weights[ids])).to(device))


class Objective(nn.Module):
    def __init__(self, model: Seq2Seq, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.model = model
        self.label_smoothing = label_smoothing

    def forward(
        self, batch: Batch, teacher: Sequence[bool], sample: VocabularySample | None = None
    ) -> Tensor:
        """The summed loss. teacher[t] says whether the step after t reads the reference's token t."""
        weight, bias = self.model.projection()
        features = self.model(*batch) if all(teacher) else self._mixed_features(batch, teacher, weight, bias)
        # The output layer is the dearest, so padding is kept from it.
        real = (batch.target.flatten() != PAD).nonzero().squeeze(1)
        features, target = features.flatten(0, 1).index_select(0, real), batch.target.flatten()[real]
        if sample is not None:
            weight, bias = embedding(sample.ids, weight), bias[sample.ids] + sample.log_weights
            target = torch.searchsorted(sample.ids, target)
        logits = linear(features, weight, bias)
        return cross_entropy(logits, target, reduction="sum", label_smoothing=self.label_smoothing)

    def _mixed_features(self, batch: Batch, teacher: Sequence[bool], weight: Tensor, bias: Tensor) -> Tensor:
        decoder = self.model.decoder
        state, memory = self.model.encoder(batch.source, batch.lengths)
        tokens = torch.full_like(batch.target[:, :1], START)
        steps = []
        for time in range(batch.target.size(1)):
            features, state, _ = decoder(decoder.embedding(tokens), state, memory)
            steps.append(features)
            tokens = batch.target[:, time, None]
            if not teacher[time]:
                with torch.no_grad():
                    tokens = linear(features, weight, bias).argmax(-1)
        return torch.cat(steps, 1)
