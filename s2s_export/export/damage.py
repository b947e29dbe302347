"""Noticing damaged weights in a run without a checksum of them, by the score that training recorded."""

from s2s_export.bundle.manifest import WEIGHTS
from s2s_export.errors import BundleError
from s2s_export.model.run import Run
from s2s_export.model.seq2seq import Seq2Seq
from s2s_export.runtime.evaluation import compare

_MOST_CHRF_LOST = 1.0  # another CPU's rounding, or other sentence boundaries, can change a few lines


def undamaged_model(run: Run) -> Seq2Seq:
    model, recorded = run.best_model(), run.spec.provenance.scores.get("validation")
    # An imported run has no recipe, and its scores are of other lines.
    if WEIGHTS not in run.record.files and run.record.recipe and recorded:
        found = compare(run.pipeline(model), run.validation()).chrf()
        if not found >= recorded["chrf"] - _MOST_CHRF_LOST:
            raise BundleError(
                f"{run.folder / WEIGHTS} is broken: it scores chrF {found:.1f} on its validation lines, "
                f"where training recorded {recorded['chrf']:.1f}"
            )
    return model
