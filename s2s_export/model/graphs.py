"""The model cut into the two graphs that every backend runs. docs/bundle.md gives their shapes."""

import torch
from torch import Tensor, nn

from s2s_export.bundle.contract import MASKED
from s2s_export.model.seq2seq import Seq2Seq


class EncoderGraph(nn.Module):
    def __init__(self, model: Seq2Seq) -> None:
        super().__init__()
        self.encoder = model.encoder

    def forward(self, source: Tensor, lengths: Tensor) -> tuple[Tensor, list[Tensor]]:
        state, memory = self.encoder(source, lengths)
        # Copies, since the backend moves lines within them, and dot attention's keys can alias its values.
        return torch.cat(state, -1), [part.clone(memory_format=torch.contiguous_format) for part in memory]


class StepGraph(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, model: Seq2Seq, banned_ids: list[int]) -> None:
        super().__init__()
        config = model.config
        self.decoder = model.decoder
        self.part_widths = [config.decoder_size] * (config.decoder_layers * config.state_parts)
        self.part_widths += [config.feed_width] if config.input_feeding else []
        with torch.no_grad():
            weight, bias = model.projection()
        self.register_buffer("weight", weight.detach())
        self.register_buffer("bias", bias.detach())
        self.bans = torch.zeros_like(self.bias)  # not a buffer, which a shallow copy would share
        self.bans[banned_ids] = MASKED

    def forward(
        self, tokens: Tensor, parents: Tensor, count: Tensor, state: Tensor, memory: list[Tensor]
    ) -> list[Tensor]:
        """Returns the next state, the best log-probabilities, their ids, and any attention."""
        parts = nn.functional.embedding(parents, state.flatten(0, 1)).split(self.part_widths, -1)
        features, parts, attention = self.decoder(self.decoder.embedding(tokens), list(parts), memory)
        # Bans come after the softmax, so that they change no other token's probability.
        log_probs = nn.functional.linear(features, self.weight, self.bias).log_softmax(-1) + self.bans
        best, candidates = log_probs.topk(count.item())  # type: ignore[arg-type]
        outputs = [torch.cat(parts, -1), best, candidates]
        if attention is not None:
            outputs.append(attention)
        return outputs


def graph_modules(model: Seq2Seq, banned_ids: list[int]) -> tuple[EncoderGraph, StepGraph]:
    """The modules share the model's layers, and put them into evaluation mode."""
    return EncoderGraph(model).eval(), StepGraph(model, banned_ids).eval()
