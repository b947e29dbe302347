"""The training loss, with the decoder fed the reference, its own best tokens, or a mix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, linear

from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.backends.protocol import Ids
from s2s_export.text.tokenizers import PAD, START
from s2s_training.examples import Batch
from s2s_training.output_layer import output_logits


class VocabularySample(NamedTuple):
    """A batch's own targets and a few others, which stand in for all the rest in its softmax."""

    ids: Tensor  # [sample] int64, ascending
    log_weights: Tensor  # [sample] float32: for how many tokens each one stands

    @classmethod
    def draw(
        cls, targets: Ids, vocabulary: int, others: int, rng: np.random.Generator, device: torch.device
    ) -> VocabularySample | None:
        """Returns None if a sample would save little."""
        weights = np.zeros(vocabulary, np.float32)
        weights[targets] = 1
        rest = np.flatnonzero(weights == 0)
        if not 0 < 2 * others <= len(rest):
            return None
        weights[rng.choice(rest, others, replace=False)] = len(rest) / others
        ids = np.flatnonzero(weights)
        return cls(torch.from_numpy(ids).to(device), torch.from_numpy(np.log(weights[ids])).to(device))


class Objective(nn.Module):
    def __init__(self, model: Seq2Seq, label_smoothing: float = 0.0, thin_gradient: bool = False) -> None:
        super().__init__()
        self.model = model
        self.label_smoothing = label_smoothing
        self.thin_gradient = thin_gradient

    def forward(
        self, batch: Batch, teacher: Sequence[bool], sample: VocabularySample | None = None
    ) -> Tensor:
        """Returns the summed loss. teacher[t] says whether the step after t reads the reference's token t."""
        weight, bias = self.model.projection()
        # The output layer is the dearest, so padding is kept from it.
        real = (batch.target.T != PAD).flatten().nonzero().squeeze(1)
        if all(teacher):
            features, known = self.model(*batch), None
        else:
            features, known = self._mixed_features(batch, teacher, weight, bias)
        features = features.transpose(0, 1).flatten(0, 1).index_select(0, real)
        target = batch.target.T.flatten()[real]
        if sample is not None:
            weight, bias = embedding(sample.ids, weight), bias[sample.ids] + sample.log_weights
            target, known = torch.searchsorted(sample.ids, target), None
        logits = output_logits(features, weight, bias, known, self.thin_gradient)
        return cross_entropy(logits, target, reduction="sum", label_smoothing=self.label_smoothing)

    def _mixed_features(
        self, batch: Batch, teacher: Sequence[bool], weight: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns features [batch, time, features] and the real tokens' logits [token, vocabulary]."""
        decoder = self.model.decoder
        state, memory = self.model.encoder(batch.source, batch.lengths)
        tokens = torch.full_like(batch.target[:, 0], START)
        steps, logits = [], []
        for reference, forced in zip(batch.target.T, teacher, strict=False):
            features, state, _ = decoder(decoder.embedding(tokens[:, None]), state, memory)
            steps.append(features)
            real = reference != PAD
            with torch.no_grad():
                logits.append(linear(features[real, 0], weight, bias))
            tokens = reference if forced else reference.masked_scatter(real, logits[-1].argmax(-1))
        return torch.cat(steps, 1), torch.cat(logits)
