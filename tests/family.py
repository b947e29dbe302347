"""A few models in which every two choices of the family that can meet do meet."""

import functools
import itertools

from s2s_export.model.config import ModelConfig
from samples import TINY_SIZES

CHOICES = [
    [{"cell": "lstm"}, {"cell": "gru", "embedding_scale": 4.0}],
    [{"encoder_layers": e, "decoder_layers": d} for e, d in [(1, 1), (2, 2), (3, 2)]],
    [{"bidirectional": True}, {"bidirectional": False, "encoder_norm": True}],
    [
        {"bridge": "linear"},
        {"bridge": "copy"},
        {"bridge": "mean", "bridge_activation": "relu"},
        {"bridge": "top", "encoder_cell": "lstm"},
        {"bridge": "joint"},
    ],
    [
        {"attention": "none"},
        {"attention": "additive", "attention_size": 9},
        {"attention": "general"},
        {"attention": "dot"},
    ],
    [
        {"lexical_values": False, "dropout": 0.0},
        {"lexical_values": True, "dropout": 0.1, "query_layer": "bottom"},
    ],
    [{"order": "attend_first"}, {"order": "cell_first"}, {"order": "cell_first", "input_feeding": True}],
    [
        {"head": "linear"},
        {"head": "stack"},
        {"head": "bottleneck", "head_size": 14},
        {"head": "bottleneck", "head_norm": True, "tie_embedding": True, "head_activation": "tanh"},
    ],
]


def _settings(picks):
    keys = TINY_SIZES | {
        k: v for options, pick in zip(CHOICES, picks, strict=True) for k, v in options[pick].items()
    }
    if keys["bridge"] == "copy" or keys["attention"] == "dot":
        keys["decoder_size"] = keys["encoder_size"] * (1 + keys["bidirectional"])
    return keys


def _works(picks):
    try:
        ModelConfig(**_settings(picks))
    except ValueError:
        return False
    return True


@functools.cache
def pairwise_models():
    every = filter(_works, itertools.product(*(range(len(options)) for options in CHOICES)))
    meetings = {picks: set(itertools.combinations(enumerate(picks), 2)) for picks in every}
    unmet, chosen = set().union(*meetings.values()), []
    while unmet:
        best = max(meetings, key=lambda picks: len(meetings[picks] & unmet))
        unmet -= meetings[best]
        chosen.append(_settings(best))
    return chosen


def name(keys):
    feeding = "-feeding" * keys.get("input_feeding", False)
    return "{cell}{encoder_layers}-{bridge}-{attention}-{order}{0}-{head}".format(feeding, **keys)
