"""JoeyNMT's or OpenNMT-py's own tokenizer, model and search, behind a pipe. It runs in their environment.

It leaves out their data loaders and logging, which only slow them. Each line of JSON in gets one out.
"""

import json
import logging
import math
import sys
from pathlib import Path

import torch


class JoeyNmt:
    def __init__(self, folder: Path) -> None:
        from joeynmt.config import load_config, parse_global_args
        from joeynmt.prediction import prepare

        self.settings = parse_global_args(load_config(folder / "config.yaml"), rank=0, mode="translate")
        self.model, _, _, data = prepare(self.settings, rank=0, mode="translate")
        self.model.eval()
        self.reader, self.writer = data.tokenizer[data.src_lang], data.tokenizer[data.trg_lang]

    def encode(self, line: str) -> list[int]:
        tokens = self.reader(self.reader.pre_process(line))
        return self.model.src_vocab.sentences_to_ids([tokens], bos=False, eos=True)[0][0]

    def search(self, source: torch.Tensor, lengths: torch.Tensor, beam: int, cap: int, scored: bool) -> list:
        from joeynmt.batch import Batch
        from joeynmt.search import search

        model, testing, cpu = self.model, self.settings.test, torch.device("cpu")
        batch = Batch(
            source, lengths, None, None, None, lengths, cpu, model.pad_index, model.eos_index, False
        )
        wishes = {"return_prob": "hyp" if scored else "none", "generate_unk": testing.generate_unk}
        rows, scores, _ = search(model, batch, cap, beam, testing.beam_alpha, **wishes)
        found = [ids[: [*ids, model.eos_index].index(model.eos_index) + 1] for ids in rows.tolist()]
        return [(ids, scores[row, : len(ids)].tolist() if scored else []) for row, ids in enumerate(found)]

    def text(self, ids: list[int]) -> str:
        return self.writer.post_process(self.model.trg_vocab.arrays_to_sentences([ids])[0])


class OpenNmt:
    def __init__(self, checkpoint: Path) -> None:
        from onmt.bin.translate import _get_parser
        from onmt.transforms import TransformPipe, get_transforms_cls, make_transforms
        from onmt.translate.translator import build_translator

        options = _get_parser().parse_args(["-model", str(checkpoint), "-src", "-", "-max_length_ratio", "0"])
        self.translator = build_translator(options, report_score=False, out_file=sys.stderr)
        self.vocabs, trained = self.translator.vocabs, torch.load(checkpoint)["opt"]
        names = [name for name in trained.transforms if name != "filtertoolong"]
        transforms = make_transforms(trained, get_transforms_cls(names), self.vocabs)
        self.transforms = TransformPipe.build_from(list(transforms.values()))
        self.tokens = self.vocabs["tgt"].ids_to_tokens

    def encode(self, line: str) -> list[int]:
        return self.vocabs["src"](self.transforms.apply({"src": line.strip().split(" "), "tgt": None})["src"])

    def search(self, source: torch.Tensor, lengths: torch.Tensor, beam: int, cap: int, scored: bool) -> list:
        translator, source = self.translator, source[:, :, None]
        # Its sampler with one candidate is its quicker greedy search.
        translator.beam_size, translator.sample_from_topk, translator.max_length = beam, int(beam == 1), cap
        found = translator.translate_batch({"src": source, "srclen": lengths}, False)["predictions"]
        rows = [best[0].tolist() for best in found]
        return [
            (ids, self._log_probs(source[row, None, : lengths[row]], ids) if scored else [])
            for row, ids in enumerate(rows)
        ]

    def _log_probs(self, source: torch.Tensor, ids: list[int]) -> list[float]:
        model, target = self.translator.model, torch.tensor([[self.vocabs["tgt"]["<s>"], *ids]])[:, :, None]
        features, _ = model(source, target, torch.tensor([source.size(1)]))
        return model.generator(features).log_softmax(2).gather(2, target[:, 1:]).flatten().tolist()

    def text(self, ids: list[int]) -> str:
        tokens = [self.tokens[id_] for id_ in ids if self.tokens[id_] != "</s>"]
        return self.transforms.apply_reverse(tokens) if self.transforms.transforms else " ".join(tokens)


@torch.inference_mode()
def translate(
    toolkit: JoeyNmt | OpenNmt,
    lines: list[str],
    length_cap: tuple[float, int],
    beam: int = 1,
    batch: int = 64,
    threads: int = 1,
    scored: bool = False,
) -> list[dict]:
    torch.set_num_threads(threads)
    sources, results = [toolkit.encode(line) for line in lines], {}
    order = sorted(range(len(lines)), key=lambda line: -len(sources[line]))
    for start in range(0, len(order), batch):
        rows = [torch.tensor(sources[line]) for line in order[start : start + batch]]
        source = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=1)
        cap = math.ceil(length_cap[0] * source.size(1)) + length_cap[1]
        found = toolkit.search(source, torch.tensor([len(row) for row in rows]), beam, cap, scored)
        for line, (ids, log_probs) in zip(order[start:], found, strict=False):
            details = {"source": sources[line], "ids": ids, "log_probs": log_probs} if scored else {}
            results[line] = {"text": toolkit.text(ids)} | details
    return [results[line] for line in range(len(lines))]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    answers, sys.stdout, path = sys.stdout, sys.stderr, Path(sys.argv[1])
    loaded = JoeyNmt(path) if path.is_dir() else OpenNmt(path)
    for request in sys.stdin:
        print(json.dumps(translate(loaded, **json.loads(request))), file=answers, flush=True)
