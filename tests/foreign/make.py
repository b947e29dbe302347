"""Trains the tiny models in this folder again, each with its toolkit's own command, and records its results.

    python tests/foreign/make.py JOEYNMT_PYTHON OPENNMT_PYTHON [NAME]...

Each Python is of that toolkit's environment: docs/import.md says how to make them.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import sentencepiece
import yaml
from subword_nmt.learn_bpe import learn_bpe

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parent), str(HERE.parents[1] / "benchmarks")]

from peer_toolkits import ENVIRONMENT, Toolkit  # noqa: E402

from s2s_export.bundle.spec import LengthCap  # noqa: E402
from samples import FOREIGN_CAP, caption_pairs  # noqa: E402

UNSEEN = ["Ein Zebra tanzt.", "Hund", "Der Junge ruft „Café“ , 2½ Mal!", "Eine Frau's & <Hut> ’ne 中."]
PIECES = {"level": "bpe", "tokenizer_cfg": {"model_file": "LANGUAGE.spm"}}
MERGES = {"level": "bpe", "tokenizer_type": "subword-nmt", "tokenizer_cfg": {"codes": "LANGUAGE.codes"}}
MOSES = {"pretokenizer": "moses"}

# Whatever is not named is left to the toolkit's defaults.
JOEYNMT = {
    "gru-bahdanau-words": {"text": {"level": "word", "voc_limit": 40}},
    "lstm-luong-last-characters": {
        "text": {"level": "char", "lowercase": True},
        "encoder": {"rnn_type": "lstm", "num_layers": 2, "embeddings": {"embedding_dim": 8, "scale": True}},
        "decoder": {"rnn_type": "lstm", "num_layers": 2, "attention": "luong", "init_hidden": "last"},
    },
    "lstm-bridge-unfed-pieces": {
        "text": PIECES | {"voc_limit": 60, "normalize": True},
        "encoder": {"rnn_type": "lstm"},
        "decoder": {"rnn_type": "lstm", "num_layers": 3, "input_feeding": False},
    },
    "mixed-zero-moses-merges": {
        "text": MERGES
        | {"voc_limit": 70, "tokenizer_cfg": MERGES["tokenizer_cfg"] | MOSES | {"separator": "++"}},
        "encoder": {"rnn_type": "lstm"},
        "decoder": {"attention": "luong", "init_hidden": "zero", "input_feeding": False},
    },
    "tied-half-last-moses-words": {
        "text": {"level": "word", "lowercase": True, "normalize": True, "tokenizer_cfg": MOSES},
        "encoder": {"hidden_size": 16, "num_layers": 2},
        "decoder": {
            "rnn_type": "lstm",
            "init_hidden": "last",
            "embeddings": {"embedding_dim": 16, "scale": True},
        },
        "model": {"tied_softmax": True},
        "data": {"special_symbols": {"sep_token": "<sep>", "sep_id": 4, "lang_tags": ["<de>"]}},
        "testing": {"generate_unk": False},
    },
}
SUBWORDS = {"src_subword_model": "de.KIND", "tgt_subword_model": "en.KIND"}
JOINING = "{'mode': 'aggressive', 'joiner_annotate': True, 'case_markup': True}"
OPENNMT = {
    "rnn-general-words": {"src_vocab_size": 40, "tgt_vocab_size": 40},
    "brnn-mlp-bridge-pieces": {"encoder_type": "brnn", "global_attention": "mlp", "bridge": True, "layers": 3}
    | {"transforms": ["sentencepiece", "filtertoolong"], **SUBWORDS},
    "gru-dot-unfed-merges": {"rnn_type": "GRU", "global_attention": "dot", "input_feed": 0, "bridge": True}
    | {"transforms": ["bpe"], **SUBWORDS},
    "gru-tied-shared": {"encoder_type": "brnn", "rnn_type": "GRU", "layers": 1, "word_vec_size": 16}
    | {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True},
    "shallow-unfed-onmttok": {"encoder_type": "brnn", "layers": 1, "input_feed": 0, "bridge": True}
    | {"transforms": ["onmt_tokenize"], "src_subword_type": "bpe", "tgt_subword_type": "bpe", **SUBWORDS}
    | {"src_onmttok_kwargs": JOINING, "tgt_onmttok_kwargs": JOINING},
    "deep-encoder-safetensors": {"encoder_type": "brnn", "enc_layers": 2, "dec_layers": 1}
    | {"save_format": "safetensors"},
}
REFUSED_OPENNMT = {
    "transformer": {"encoder_type": "transformer", "decoder_type": "transformer", "layers": 1, "heads": 2}
    | {"word_vec_size": 16, "transformer_ff": 16, "self_attn_type": "scaled-dot"},
    "copying": {"copy_attn": True, "coverage_attn": True, "context_gate": "both", "layers": 1},
}


def write_corpus(folder):
    for language, lines in zip(["de", "en"], zip(*caption_pairs(600), strict=True), strict=True):
        (folder / f"train.{language}").write_text("".join(f"{line}\n" for line in lines), "utf-8")
        with (folder / f"{language}.spm").open("wb") as model:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
                model_writer=model,
                vocab_size=120 if language == "de" else 70,
                model_type="bpe" if language == "de" else "unigram",
                hard_vocab_limit=False,
                normalization_rule_name="identity",  # its table would be most of the file
                minloglevel=2,
            )
        with (folder / f"{language}.codes").open("w", encoding="utf-8") as codes:
            learn_bpe([*lines], codes, 80)
        shutil.copy(folder / f"train.{language}", folder / f"valid.{language}")


def run(python, folder, *arguments):
    done = subprocess.run(
        [python, "-m", *arguments], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


def train_joeynmt(python, folder, choices):
    def side(language):
        return {"lang": language} | json.loads(json.dumps(choices["text"]).replace("LANGUAGE", language))

    stack = {"type": "recurrent", "embeddings": {"embedding_dim": 12}}
    config = {
        "name": "tiny",
        "model_dir": "model",
        "use_cuda": False,
        "data": {
            "train": "train",
            "dev": "valid",
            "dataset_type": "plain",
            "src": side("de"),
            "trg": side("en"),
        },
        "training": {"learning_rate": 0.02, "scheduling": "exponential", "decrease_factor": 0.9}
        | {"batch_size": 20, "epochs": 6, "validation_freq": 180, "logging_freq": 60, "clip_grad_norm": 1},
        "testing": {"max_output_length": 5, "eval_metrics": ["bleu"]},
        "model": {
            "encoder": stack | {"hidden_size": 8} | choices.get("encoder", {}),
            "decoder": stack | {"hidden_size": 16} | choices.get("decoder", {}),
        },
    }
    for table in ("data", "testing", "model"):
        config[table] |= choices.get(table, {})
    (folder / "config.yaml").write_text(yaml.safe_dump(config), "utf-8")
    run(python, folder, "joeynmt", "train", "config.yaml", "--skip-test")
    kept = ["best.ckpt", "config.yaml", "*_vocab.txt", "*.spm", "*.codes"]
    return Path("model"), [path for pattern in kept for path in (folder / "model").glob(pattern)]


def train_opennmt(python, folder, choices, steps=250):
    kind = "spm" if "sentencepiece" in choices.get("transforms", []) else "codes"
    config = {
        "data": {"corpus_1": {"path_src": "train.de", "path_tgt": "train.en"}},
        **{"save_data": "data", "src_vocab": "vocab.de", "tgt_vocab": "vocab.en", "save_model": "model"},
        **{"hidden_size": 16, "word_vec_size": 12, "optim": "adam", "learning_rate": 0.02, "dropout": [0.1]},
        **{"train_steps": steps, "batch_size": 20, "bucket_size": 600, "num_workers": 0, "seed": 1},
    } | json.loads(json.dumps(choices).replace("KIND", kind))
    (folder / "config.yaml").write_text(yaml.safe_dump(config), "utf-8")
    run(python, folder, "onmt.bin.build_vocab", "-config", "config.yaml", "-n_sample", "-1")
    run(python, folder, "onmt.bin.train", "-config", "config.yaml")
    for path in folder.glob("model_step_*"):  # it saves a safetensors file under a name that it cannot find
        path.rename(folder / ("model.pt" if path.suffix == ".pt" else "model.00.safetensors"))
    return Path("model.pt"), [
        *folder.glob("model.*"),
        *(folder.glob(f"*.{kind}") if "transforms" in choices else []),
    ]


def make(python, name, folder):
    toolkit, _, model = name.partition("/")
    write_corpus(folder)
    if toolkit == "refused":
        path, files = train_opennmt(python, folder, REFUSED_OPENNMT[model], steps=1)
    elif toolkit == "opennmt":
        path, files = train_opennmt(python, folder, OPENNMT[model])
    else:
        path, files = train_joeynmt(python, folder, JOEYNMT[model])
    shutil.rmtree(HERE / name, ignore_errors=True)
    (HERE / name).mkdir(parents=True)
    for file in files:
        shutil.copy(file, HERE / name)
    if toolkit != "refused":
        lines = [source for source, _ in random.Random(1).sample(caption_pairs(700)[600:], 8)] + UNSEEN
        with Toolkit(python, path, folder) as oracle:
            results = oracle.ask(lines, LengthCap(0, FOREIGN_CAP), scored=True)
        rows = (
            json.dumps({"line": line} | result) + "\n" for line, result in zip(lines, results, strict=True)
        )
        (HERE / name / "expected.jsonl").write_text("".join(rows), "utf-8")


if __name__ == "__main__":
    kinds = {"joeynmt": JOEYNMT, "opennmt": OPENNMT, "refused": REFUSED_OPENNMT}
    for wanted in sys.argv[3:] or [f"{kind}/{model}" for kind, models in kinds.items() for model in models]:
        python = sys.argv[1 if wanted.startswith("joeynmt") else 2]
        with tempfile.TemporaryDirectory() as scratch:
            make(Path(python).absolute(), wanted, Path(scratch))
        print(wanted)  # noqa: T201
