"""Generated text and small settings that tests share."""

import random
from pathlib import Path

from hypothesis import settings

SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)

BOTH_FORMATS = ["--format", "onnx", "--format", "torchscript"]
TINY_SIZES = {"source_embedding": 12, "target_embedding": 16, "encoder_size": 10, "decoder_size": 24}

_WHO = [
    "Ein Mann",
    "Eine junge Frau",
    "Ein kleines Mädchen",
    "Ein brauner Hund",
    "Ein älterer Koch",
    "Der Junge",
]
_WITH = ["", "", " mit einem roten Hut", " in blauer Jacke", " mit Sonnenbrille und Rucksack"]
_DOES = [
    "rennt",
    "sitzt",
    "spielt Gitarre",
    "wartet auf den Bus",
    "springt über einen Zaun",
    "isst eine Melone",
]
_WHERE = ["", " am Strand", " im Schnee", " vor einem alten Gebäude", " auf einer belebten Straße"]
_WHILE = ["", "", ", während zwei Kinder zusehen", ", und im Hintergrund fährt ein Zug vorbei"]


def captions(count):
    rng = random.Random(0)
    return [
        "{}{} {}{}{}.".format(*map(rng.choice, (_WHO, _WITH, _DOES, _WHERE, _WHILE))) for _ in range(count)
    ]


ROOT = Path(__file__).parent.parent
FORMATS, FOREIGN = ROOT / "tests" / "formats", ROOT / "tests" / "foreign"
MULTI30K = ROOT / "exported" / "multi30k"
FOREIGN_CAP = 40
"""The most tokens in the results that tests/foreign records."""

_PHRASES = [
    {
        "Ein Mann": "A man",
        "Eine Frau": "A woman",
        "Der Junge": "The boy",
        "Ein Hund": "A dog",
        "Anna": "Anna",
    },
    {"": "", " mit Hut": " with a hat", " in Blau": " in blue", " (müde)": " (tired)"},
    {
        " rennt": " runs",
        " sitzt": " sits",
        " schläft nicht": " doesn't sleep",
        ' ruft "Hallo"': ' says "hello"',
    },
    {"": "", " am Strand": " on the beach", " im Schnee": " in the snow", " vor Toms Café": " by Tom's café"},
    {".": ".", "!": "!", ", und es regnet.": ", and it rains.", " & lacht.": " & laughs."},
]


def caption_pairs(count):
    rng = random.Random(0)
    chosen = ([rng.choice([*phrases.items()]) for phrases in _PHRASES] for _ in range(count))
    return [tuple(map("".join, zip(*parts, strict=True))) for parts in chosen]


def number_pairs(count, seed=0):
    from s2s_training.datasets.numbers import spell  # the runtime's tests also run without the train extra

    rng = random.Random(seed)
    return [(spell(number, rng), " ".join(str(number))) for number in rng.sample(range(20_000), count)]


def write_pairs(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return path


def set_options(**tables):
    """set_options(model={"cell": "gru"}) gives ["--set", "model.cell=gru"]."""
    values = ((f"{table}.{key}", value) for table, keys in tables.items() for key, value in keys.items())
    return [word for key, value in values for word in ("--set", f"{key}={str(value).lower()}")]


def tiny_training(folder, pairs=120, model=None, **training):
    """The arguments of a training that takes about a second, without --out."""
    corpus = write_pairs(folder / "pairs.tsv", number_pairs(pairs))
    settings = set_options(model=TINY_SIZES | (model or {}), training={"epochs": 2} | training)
    return ["train", "--pairs", corpus, "--device", "cpu", *settings]


def altered(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
