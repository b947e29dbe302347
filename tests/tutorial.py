"""The classic LSTM tutorial's model, with its own names and wiring, as an oracle for the importer."""

import torch
from torch import nn

SPECIALS = ["<unk>", "<pad>", "<sos>", "<eos>"]


class Tutorial(nn.Module):
    def __init__(self, sources, targets, layers=1, bidirectional=True, attends=True):
        super().__init__()
        size, embedding, width = 10, 6, 10 * (1 + bidirectional)
        self.encoder, self.decoder, self.layers = nn.Module(), nn.Module(), layers
        self.encoder.embedding = nn.Embedding(sources, 8)
        self.encoder.lstm = nn.LSTM(8, size, layers, bidirectional=bidirectional)
        if bidirectional:
            self.encoder.fc1, self.encoder.fc2 = nn.Linear(width, size), nn.Linear(width, size)
        if attends:
            self.decoder.attention = nn.ModuleDict(
                {"w": nn.Linear(size + width, 7, bias=False), "v": nn.Linear(7, 1, bias=False)}
            )
        self.decoder.embedding = nn.Embedding(targets, embedding)
        self.decoder.lstm = nn.LSTM(embedding + width * attends, size, layers)
        self.decoder.fc = nn.Linear(size + (width + embedding) * attends, targets)
        for parameter in self.parameters():  # wide, so that a wrong wire shows
            nn.init.normal_(parameter, std=0.5)

    @torch.no_grad()
    def greedy(self, source, cap):
        """The ids and their log-probabilities."""
        encoder, decoder, layers = self.encoder, self.decoder, self.layers
        outputs, state = encoder.lstm(encoder.embedding(torch.tensor(source)))
        if encoder.lstm.bidirectional:
            joined = (torch.cat([final[:layers], final[layers:]], 1) for final in state)
            state = encoder.fc1(next(joined)).tanh(), encoder.fc2(next(joined)).tanh()
        ids, log_probs = [2], []
        while ids[-1] != 3 and len(log_probs) < cap:
            embedded, context = decoder.embedding(torch.tensor(ids[-1:])), []
            if hasattr(decoder, "attention"):
                pairs = torch.cat([state[0][0].expand(len(source), -1), outputs], 1)
                context = [decoder.attention.v(decoder.attention.w(pairs).tanh()).softmax(0).T @ outputs]
            hidden, state = decoder.lstm(torch.cat([embedded, *context], 1), state)
            scores = decoder.fc(
                torch.cat([hidden, *context, embedded], 1) if context else hidden
            ).log_softmax(1)[0]
            ids.append(int(scores.index_fill(0, torch.tensor([1, 2]), -torch.inf).argmax()))
            log_probs.append(scores[ids[-1]].item())
        return ids[1:], log_probs
