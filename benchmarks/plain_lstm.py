"""The classic attention LSTM as it is usually written: a whole decoder call for each target position."""

import random

import torch
from torch import Tensor, nn

from s2s_export.text.tokenizers import END, PAD, START

State = tuple[Tensor, Tensor]


class PlainLstm(nn.Module):
    def __init__(self, source_vocabulary: int, target_vocabulary: int, embedding: int, size: int) -> None:
        super().__init__()
        self.source_embedding = nn.Embedding(source_vocabulary, embedding)
        self.encoder = nn.LSTM(embedding, size, bidirectional=True)
        self.bridges = nn.ModuleList(nn.Linear(2 * size, size) for _ in "hc")
        self.energy = nn.Linear(3 * size, size)
        self.vector = nn.Linear(size, 1, bias=False)
        self.target_embedding = nn.Embedding(target_vocabulary, embedding)
        self.decoder = nn.LSTM(embedding + 2 * size, size)
        self.head = nn.Linear(3 * size + embedding, target_vocabulary)

    @classmethod
    def from_ours(cls, ours: dict[str, Tensor]) -> PlainLstm:
        """With the weights of a classic-lstm run."""
        prefixes = {
            "encoder.embedding.": "source_embedding.",
            "encoder.layers.0.rnn.": "encoder.",
            "encoder.bridge.linears.": "bridges.",
            "decoder.attention.scores.query.": "energy.",
            "decoder.embedding.": "target_embedding.",
            "decoder.layers.0.rnn.": "decoder.",
            "output.linears.0.": "head.",
        }
        weights = {
            new + key.removeprefix(old): value
            for old, new in prefixes.items()
            for key, value in ours.items()
            if key.startswith(old)
        }
        for key, rest in [
            ("energy.weight", "encoder.memory.key.weight"),
            ("decoder.weight_ih_l0", "decoder.feed_gates.weight"),
        ]:
            weights[key] = torch.cat([weights[key], ours[rest]], 1)
        weights["vector.weight"] = ours["decoder.attention.scores.vector"][None]
        model = cls(
            len(weights["source_embedding.weight"]),
            *weights["target_embedding.weight"].shape,
            len(weights["energy.bias"]),
        )
        model.load_state_dict(weights)
        return model

    def encode(self, source: Tensor, lengths: Tensor) -> tuple[Tensor, State]:
        """source [batch, source] gives outputs [batch, source, 2 * size] and parts [1, batch, size]."""
        packed, finals = self.encoder(
            nn.utils.rnn.pack_padded_sequence(self.source_embedding(source.T), lengths, enforce_sorted=False)
        )
        joined = (torch.cat([final[0], final[1]], 1)[None] for final in finals)
        hidden, cell = (bridge(final).tanh() for bridge, final in zip(self.bridges, joined, strict=True))
        return nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)[0], (hidden, cell)

    def step(self, tokens: Tensor, state: State, outputs: Tensor, source: Tensor) -> tuple[Tensor, State]:
        """tokens [batch] give logits [batch, vocabulary]."""
        query = state[0][-1, :, None].expand(-1, source.size(1), -1)
        scores = self.vector(self.energy(torch.cat([query, outputs], 2)).tanh()).squeeze(2)
        context = (scores.masked_fill(source == PAD, -1e10).softmax(1)[:, None] @ outputs).squeeze(1)
        embedded = self.target_embedding(tokens)
        hidden, state = self.decoder(torch.cat([embedded, context], 1)[None], state)
        return self.head(torch.cat([hidden[0], context, embedded], 1)), state

    def forward(self, source: Tensor, lengths: Tensor, target: Tensor, teacher_forcing: float) -> Tensor:
        """The mean loss of source [batch, source] and target [batch, time]."""
        outputs, state = self.encode(source, lengths)
        tokens, steps = torch.full_like(target[:, 0], START), []
        for reference in target.T:
            logits, state = self.step(tokens, state, outputs, source)
            steps.append(logits)
            tokens = reference if random.random() < teacher_forcing else logits.argmax(1)
        return nn.functional.cross_entropy(torch.cat(steps), target.T.flatten(), ignore_index=PAD)

    @torch.inference_mode()
    def translate(self, source: Tensor, lengths: Tensor, beam: int, cap: int) -> list[list[int]]:
        """The whole batch steps until every hypothesis has ended. Rows are [batch * beam]."""
        outputs, (hidden, cell) = self.encode(source, lengths)
        outputs, source = outputs.repeat_interleave(beam, 0), source.repeat_interleave(beam, 0)
        state = hidden.repeat_interleave(beam, 1), cell.repeat_interleave(beam, 1)
        paths = torch.full_like(source[:, :1], START)
        first_rows = torch.arange(0, len(source), beam, device=source.device)[:, None]
        sums = outputs.new_full((len(first_rows), beam), -1e9).index_fill_(1, first_rows[0], 0)
        ended = torch.zeros_like(paths[:, 0], dtype=torch.bool)
        while paths.size(1) <= cap and not ended.all():
            logits, state = self.step(paths[:, -1], state, outputs, source)
            log_probs = logits.log_softmax(1).masked_fill_(ended[:, None], -1e9)
            log_probs[:, PAD] = torch.where(ended, 0, -1e9)
            sums, best = (sums.view(-1, 1) + log_probs).view(len(first_rows), -1).topk(beam)
            parents, tokens = (
                (best // logits.size(1) + first_rows).flatten(),
                (best % logits.size(1)).flatten(),
            )
            paths, state = (
                torch.cat([paths[parents], tokens[:, None]], 1),
                (state[0][:, parents], state[1][:, parents]),
            )
            ended = ended[parents] | (tokens == END)
        winners = (sums / (paths[:, 1:] != PAD).sum(1).view_as(sums)).argmax(1) + first_rows[:, 0]
        return [[id_ for id_ in path if id_ not in (START, END, PAD)] for path in paths[winners].tolist()]
