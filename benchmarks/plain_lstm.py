"""The classic attention LSTM as it is usually written: a whole decoder call for each target position."""

import random

import torch
from torch import Tensor, nn

from s2s_export.text.tokenizers import PAD, START


class PlainLstm(nn.Module):
    def __init__(self, source_vocabulary: int, target_vocabulary: int, embedding: int, size: int) -> None:
        super().__init__()
        self.source_embedding = nn.Embedding(source_vocabulary, embedding)
        self.encoder = nn.LSTM(embedding, size, bidirectional=True)
        self.bridges = nn.ModuleList(nn.Linear(2 * size, size) for _ in "hc")
        self.energy = nn.Linear(3 * size, size, bias=False)
        self.vector = nn.Linear(size, 1, bias=False)
        self.target_embedding = nn.Embedding(target_vocabulary, embedding)
        self.decoder = nn.LSTM(embedding + 2 * size, size)
        self.head = nn.Linear(3 * size + embedding, target_vocabulary)

    def forward(self, source: Tensor, lengths: Tensor, target: Tensor, teacher_forcing: float) -> Tensor:
        """The mean loss of source [batch, source] and target [batch, time]."""
        embedded = self.source_embedding(source.T)
        packed, finals = self.encoder(
            nn.utils.rnn.pack_padded_sequence(embedded, lengths, enforce_sorted=False)
        )
        outputs = nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)[0]
        joined = (torch.cat([final[0], final[1]], 1)[None] for final in finals)
        state = tuple(bridge(final).tanh() for bridge, final in zip(self.bridges, joined, strict=True))
        tokens, steps = torch.full_like(target[:, 0], START), []
        for reference in target.T:
            query = state[0][-1, :, None].expand(-1, source.size(1), -1)
            scores = self.vector(self.energy(torch.cat([query, outputs], 2)).tanh()).squeeze(2)
            context = (scores.masked_fill(source == PAD, -1e10).softmax(1)[:, None] @ outputs).squeeze(1)
            embedded = self.target_embedding(tokens)
            hidden, state = self.decoder(torch.cat([embedded, context], 1)[None], state)
            steps.append(self.head(torch.cat([hidden[0], context, embedded], 1)))
            tokens = reference if random.random() < teacher_forcing else steps[-1].argmax(1)
        return nn.functional.cross_entropy(torch.cat(steps), target.T.flatten(), ignore_index=PAD)
