"""The whole model."""

import torch
from torch import Tensor, nn

from s2s_export.model.config import ModelConfig
from s2s_export.model.decoder import Decoder
from s2s_export.model.encoder import Encoder
from s2s_export.model.heads import OutputLayers
from s2s_export.text.tokenizers import START


class Seq2Seq(nn.Module):
    def __init__(self, config: ModelConfig, source_vocabulary: int, target_vocabulary: int) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config, source_vocabulary)
        self.decoder = Decoder(config, target_vocabulary)
        self.output = OutputLayers(config, self.decoder.head.width, target_vocabulary)

    @property
    def device(self) -> torch.device:
        return self.decoder.embedding.weight.device

    def projection(self) -> tuple[Tensor, Tensor]:
        """Returns the weight [vocabulary, features] and bias [vocabulary] that turn features into logits."""
        return self.output.folded(self.decoder.embedding.weight)

    def forward(self, source: Tensor, lengths: Tensor, target: Tensor) -> Tensor:
        """Returns features [batch, time, features] that predict each token of target [batch, time]."""
        state, memory = self.encoder(source, lengths)
        return self.decoder.run_known(self.decoder.embedding(previous_tokens(target)), state, memory)

    def forced_log_probs(self, source: Tensor, lengths: Tensor, target: Tensor) -> Tensor:
        """Returns the log-probability [batch, time] of each token of target [batch, time]."""
        logits = nn.functional.linear(self(source, lengths, target), *self.projection())
        return logits.log_softmax(-1).gather(2, target.unsqueeze(2)).squeeze(2)


def previous_tokens(target: Tensor) -> Tensor:
    return nn.functional.pad(target[:, :-1], (1, 0), value=START)
