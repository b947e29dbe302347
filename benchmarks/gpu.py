"""On a GPU: checks parity, node placement and batch independence, then times every backend.

With --device cpu the same steps run without one, but for node placement.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from race import Job, Translate, race
from timing import MULTI30K

from s2s_export import DecodeOptions, Translator, api
from s2s_export.bundle.folder import Bundle
from s2s_export.runtime.backends.cuda.provider import CUDA
from s2s_export.text.pairs import PairFiles

# ONNX Runtime works out shapes on the host on purpose, and copies the lengths there for cuDNN.
_ON_THE_HOST = {
    "Shape",
    "Squeeze",
    "Unsqueeze",
    "Concat",
    "Gather",
    "Slice",
    "MemcpyToHost",
    "MemcpyFromHost",
}
_MAX_CHANGED = 0.001


def misplaced_nodes(backend: Any) -> list[str]:
    return [
        f"{node.op_type} in the {name}"
        for name, session, excused in [
            ("encoder", backend.encoder, _ON_THE_HOST),
            ("step", backend.step, set()),
        ]
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != CUDA
        for node in part.get_nodes()
        if node.op_type not in excused
    ]


def check(variants: dict[str, Translator], lines: list[str]) -> bool:
    passed = True
    for name, translator in variants.items():
        backend: Any = translator.pipeline.backend
        together = translator.translate_batch(lines)
        changed = sum(
            found.text != translator.translate(line).text for line, found in zip(lines, together, strict=True)
        )
        print(f"{name} on {translator.device}: {changed} of {len(lines)} lines differ alone and batched")
        passed &= changed <= _MAX_CHANGED * len(lines)
        if translator.device != "cpu":
            misplaced = misplaced_nodes(backend)
            print(
                f"  nodes on the CPU: {misplaced or 'none'}; CUDA graphs in use: {backend.captures.trusted}"
            )
            passed &= not misplaced
    return passed


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--source", "--target"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--model", type=Path, default=MULTI30K, help="a bundle; by default exported/multi30k")
    parser.add_argument("--peer", type=Path, help="a CTranslate2 model's folder")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    bundle, device = Bundle(arguments.model), arguments.device
    sources, targets = map(list, zip(*PairFiles(arguments.source, arguments.target).read(), strict=True))
    variants = {
        "ONNX Runtime": Translator(bundle.folder, device=device),
        "ONNX Runtime, exact": Translator(bundle.folder, device=device, exact=True),
    }

    run = api.import_model(bundle, out=folder / "run")
    scripted = api.export(run, out=folder / "scripted", formats=["torchscript"])
    reports = [
        api.verify(each, run, lines=sources[:200], device=device, formats=[format])
        for each, format in [(bundle, "onnx"), (scripted, "torchscript")]
    ]
    print(*reports, sep="\n")
    passed = check(variants, sources) and all(report.passed for report in reports)

    variants["TorchScript"] = Translator(folder / "scripted", device=device, backend="torchscript")
    eager = replace(
        run.pipeline(run.best_model().to(device)), scheduler=variants["TorchScript"].pipeline.scheduler
    )

    def eager_peer(beam_size: int, _: bool) -> dict[str, Translate]:
        options = DecodeOptions(beam_size=beam_size)
        return {"eager PyTorch": lambda lines: [found.text for found in eager.translate(lines, options)]}

    jobs = [Job("lines", sources, targets), Job("lines", sources[:200], targets[:200], single=True)]
    race("Against eager PyTorch", variants, eager_peer, jobs, arguments.rounds)
    if arguments.peer and find_spec("ctranslate2"):
        import peer_ctranslate2

        peer = partial(peer_ctranslate2.settings, arguments.peer, device=device.partition(":")[0])
        race("Against CTranslate2", variants, peer, jobs, arguments.rounds)
    sys.exit(None if passed else "A check failed: see above.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
