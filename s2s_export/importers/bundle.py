"""A run rebuilt from one of our own bundles, whose weights file holds every parameter by name."""

from pathlib import Path

import torch

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.bundle.stored import checksums_of
from s2s_export.bundle.text_files import save_text_files
from s2s_export.run.folder import LEXICON, RUN_FORMAT, RunRecord
from s2s_export.run.tensors import load_tensors, save_tensors
from s2s_export.runtime.backends.shortlist import Shortlist


def rebuild_run(bundle: Bundle, folder: Path) -> None:
    tensors = load_tensors(bundle.path(WEIGHTS))
    save_text_files(folder, bundle.source, bundle.target, bundle.words)
    if file := next((graph.shortlist for graph in bundle.manifest.graphs if graph.shortlist), None):
        shortlist = Shortlist.load(bundle.read(file))
        counts = torch.zeros(len(bundle.target), dtype=torch.int64)
        counts[shortlist.common] = torch.arange(len(shortlist.common), 0, -1)  # only their order is known
        save_tensors(folder / LEXICON, {"counts": counts, "likely": torch.from_numpy(shortlist.likely)})
    save_tensors(folder / WEIGHTS, {key: it for key, it in tensors.items() if not key.startswith("graph.")})
    RUN_FORMAT.write(folder, RunRecord(bundle.spec, checksums_of(folder), finished=True))
