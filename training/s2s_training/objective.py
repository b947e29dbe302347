"""The training loss, with the decoder fed the reference, its own best tokens, or a mix."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.text.tokenizers import PAD, START
from s2s_training.examples import Batch


class Objective(nn.Module):
    def __init__(self, model: Seq2Seq, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.model = model
        self.label_smoothing = label_smoothing

    def forward(self, batch: Batch, teacher: Sequence[bool]) -> Tensor:
        """The summed loss. teacher[t] says whether the step after t reads the reference's token t."""
        weight, bias = self.model.projection()
        features = self.model(*batch) if all(teacher) else self._mixed_features(batch, teacher, weight, bias)
        real = batch.target != PAD  # the output layer is the dearest, so padding is kept from it
        logits = linear(features[real], weight, bias)
        return cross_entropy(
            logits, batch.target[real], reduction="sum", label_smoothing=self.label_smoothing
        )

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
