"""A made-up model, and two slow, obvious searches over any model."""

import itertools

import numpy as np

from s2s_export.runtime.backends.protocol import EVERY_TOKEN, Candidates
from s2s_export.text.tokenizers import END


class FakeModel:
    """Its next-token distribution is random, and fixed by the source and the prefix."""

    def __init__(self, words, seed):
        self.ids = np.arange(END, END + words + 1)
        self.seed = seed

    def log_probs(self, source, prefix):
        logits = 2 * np.random.default_rng([self.seed, len(source), *source, *prefix]).standard_normal(
            len(self.ids)
        )
        values = (logits - np.logaddexp.reduce(logits)).astype(np.float32)
        return dict(zip(self.ids.tolist(), values.tolist(), strict=True))

    def encode(self, source, lengths, options):
        return FakeDecoding(
            self, [row[:length].tolist() for row, length in zip(source, lengths, strict=True)]
        )


class FakeDecoding:
    def __init__(self, model, sources):
        self.model, self.sources, self.prefixes = model, sources, [[] for _ in sources]

    def step(self, tokens, parents, count):
        self.prefixes = [[*self.prefixes[p], t] for p, t in zip(parents.flat, tokens.flat, strict=True)]
        if count == EVERY_TOKEN:
            rows = [
                self.model.log_probs(self.sources[row // tokens.shape[1]], prefix[1:])
                for row, prefix in enumerate(self.prefixes)
            ]
            dense = np.array([[-np.inf] * END + [*row.values()] for row in rows], np.float32)
            return Candidates(dense.reshape(*tokens.shape, -1), np.empty(0, np.int64))
        rows = []
        for row, prefix in enumerate(self.prefixes):
            log_probs = self.model.log_probs(self.sources[row // tokens.shape[1]], prefix[1:])
            rows.append(sorted(log_probs.items(), key=lambda item: -item[1])[:count])
        best = np.array(rows).reshape(*tokens.shape, -1, 2)
        return Candidates(best[..., 1].astype(np.float32), best[..., 0].astype(np.int64))

    def search_in_graph(self, cap):
        return None

    def shrink(self, size, holes, movers):
        for hole, mover in zip(holes, movers, strict=True):
            self.sources[hole] = self.sources[mover]
        del self.sources[size:]


def ranked(hypotheses, length_penalty):
    scored = [(ids, total / len(ids) ** length_penalty) for ids, total in hypotheses]
    return sorted(scored, key=lambda item: (item[0][-1] == END, item[1]), reverse=True)


def slow_beam_search(log_probs, source, cap, beam_size, length_penalty, enough=None):
    """With `enough`, it stops once the best of a step end, and make up so many finished hypotheses."""
    live, finished = [([], 0.0)], []
    for _ in range(cap):
        longer = [([*ids, t], total + p) for ids, total in live for t, p in log_probs(source, ids).items()]
        best = sorted(longer, key=lambda item: -item[1])[: beam_size - len(finished)]
        leaders = len([*itertools.takewhile(lambda item: item[0][-1] == END, best)])
        settled = enough and leaders and len(finished) + leaders >= enough
        finished += [item for item in best if item[0][-1] == END]
        live = [item for item in best if item[0][-1] != END]
        if settled:
            break
    return ranked(finished + live, length_penalty)


def exhaustive_search(model, source, cap, length_penalty):
    words = model.ids[1:].tolist()
    everything = [[*ids, END] for length in range(cap) for ids in itertools.product(words, repeat=length)]
    everything += [list(ids) for ids in itertools.product(words, repeat=cap)]
    totals = [sum(model.log_probs(source, ids[:t])[ids[t]] for t in range(len(ids))) for ids in everything]
    return ranked(zip(everything, totals, strict=True), length_penalty)
