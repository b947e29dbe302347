"""A run rebuilt from one of our own bundles, whose weights file holds every parameter by name."""

from pathlib import Path

import torch

from s2s_export.bundle.folder import Bundle
from s2s_export.bundle.manifest import SHORTLIST, WEIGHTS
from s2s_export.bundle.stored import checksums_of
from s2s_export.files import staged_folder
from s2s_export.model.run import LEXICON, RUN_FORMAT, RunRecord, save_validation
from s2s_export.model.weights import load_tensors, save_tensors
from s2s_export.runtime.shortlist import Shortlist
from s2s_export.text.pairs import References


def rebuild_run(bundle: Bundle, folder: Path, validation: References, overwrite: bool = False) -> None:
    """A bundle holds no corpus text, so the validation sample must come from the caller."""
    RUN_FORMAT.check_free(folder, overwrite, keeping=bundle.folder)
    tensors = load_tensors(bundle.path(WEIGHTS))
    with staged_folder(folder) as staging:
        bundle.source.save(staging, "source")
        bundle.target.save(staging, "target")
        if validation:
            save_validation(staging, validation)
        if SHORTLIST in bundle.manifest.files:
            shortlist = Shortlist.load(bundle.path(SHORTLIST))
            counts = torch.zeros(len(bundle.target), dtype=torch.int64)
            counts[shortlist.common] = torch.arange(len(shortlist.common), 0, -1)  # only their order is known
            save_tensors(staging / LEXICON, {"counts": counts, "likely": torch.from_numpy(shortlist.likely)})
        RUN_FORMAT.write(staging, RunRecord(bundle.spec, checksums_of(staging), finished=True))
        save_tensors(
            staging / WEIGHTS, {key: value for key, value in tensors.items() if not key.startswith("graph.")}
        )
