"""Each variant of the graphs, as its passes in order.

A pass edits a pair of graphs in place, and returns whether it found anything to change.
"""

from collections.abc import Callable, Collection

from s2s_export.errors import OptionError
from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import tidy
from s2s_export.export.passes.joins import join_summed_matmuls
from s2s_export.export.passes.parents import multiply_before_reordering
from s2s_export.export.passes.scan import look_up_first_layer, unroll_large_layers
from s2s_export.export.passes.tables import fold_into_tables, look_up_matmuls
from s2s_export.export.passes.top_k import rank_by_blocks
from s2s_export.export.passes.values import project_inner_values, project_values
from s2s_export.export.quantization.calibration import calibrate
from s2s_export.export.quantization.fp16 import cast_to_fp16
from s2s_export.export.quantization.int8 import quantize_matmuls, quantize_tables, replace_vector_matmuls
from s2s_export.export.quantization.int8_lstm import quantize_lstms
from s2s_export.export.quantization.low_rank import factorize_weights

type Pass = Callable[[Graphs, Job], bool]

# The exact graphs use only standard operators that every device has. The single file is made of these.
PLAIN: list[Pass] = [look_up_matmuls, project_values, multiply_before_reordering]

# These three start from PLAIN.
CPU_ENCODER: list[Pass] = [look_up_first_layer]
CPU_STEP: list[Pass] = [rank_by_blocks]
FP16: list[Pass] = [cast_to_fp16]

# This starts from the traced graphs. Export then tries `restrict_to_shortlist` on it at several sizes.
INT8: list[Pass] = [
    look_up_matmuls,
    project_inner_values,
    unroll_large_layers,
    fold_into_tables,
    calibrate,
    join_summed_matmuls,
    fold_into_tables,
    factorize_weights,
    multiply_before_reordering,
    fold_into_tables,
    calibrate,
    quantize_lstms,
    quantize_matmuls,
    replace_vector_matmuls,
    quantize_tables,
]
_REQUIRED = [calibrate, fold_into_tables, quantize_matmuls]


def check_skipped(names: Collection[str]) -> None:
    optional = {each.__name__ for each in (*PLAIN, *CPU_ENCODER, *CPU_STEP, *INT8) if each not in _REQUIRED}
    if not optional.issuperset(names):
        raise OptionError(f"skip takes a list of names from {', '.join(sorted(optional))}, not {names!r}")


def apply_passes(passes: list[Pass], graphs: Graphs, job: Job) -> Graphs:
    """Returns an edited copy, whose `applied` names the passes that changed it."""
    graphs = graphs.clone()
    for each in passes:
        if each.__name__ not in job.config.skip and each(graphs, job):
            graphs.applied.add(each.__name__)
        for model in graphs:
            tidy(model)
    return graphs
