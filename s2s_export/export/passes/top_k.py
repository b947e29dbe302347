"""Finds the best tokens without running TopK, which is slow on a CPU, over the whole vocabulary."""

import math

import numpy as np

from s2s_export.bundle.contract import MASKED
from s2s_export.export.config import Job
from s2s_export.export.graphs import Graphs
from s2s_export.export.passes.editing import Editor, replace
from s2s_export.export.passes.head import find_head

_MIN_BLOCK = 32


def rank_by_blocks(graphs: Graphs, job: Job) -> bool:
    """The k best tokens lie in the k blocks with the highest maxima. Each block with a ban adds one more."""
    head = find_head(graphs.step)
    [log_probs], bans, count = head.log_softmax.outputs, head.bans, head.top_k.inputs[1]
    if len(bans) < job.config.min_vocabulary:
        return False
    editor = Editor(graphs.step.graph)
    op, size = editor.op, min(range(_MIN_BLOCK, 2 * _MIN_BLOCK + 1), key=lambda size: -len(bans) % size)
    padding, banned_blocks = [0, -len(bans) % size], len(set(np.flatnonzero(bans) // size))
    if any(padding):
        log_probs = op("Pad", log_probs, padding, np.float32(2 * MASKED), [2])
    block_bans = op("Reshape", op("Pad", bans, padding), [-1, size])
    blocks = op("Reshape", log_probs, [0, 0, -1, size])  # [batch, beam, block, size]

    wanted = op("Min", op("Add", count, [banned_blocks]), [math.ceil(len(bans) / size)])
    _, best_blocks = editor.ops(2, "TopK", op("ReduceMax", blocks, [3], keepdims=0), wanted)
    finalists = op("GatherND", blocks, op("Unsqueeze", best_blocks, [3]), batch_dims=2)
    finalists = op("Add", finalists, op("Gather", block_bans, best_blocks))
    best, places = editor.ops(2, "TopK", op("Reshape", finalists, [0, 0, -1]), count)
    block_ids = op("Reshape", op("Range", *np.array([0, len(bans) + padding[1], 1])), [-1, size])
    ids = op("Reshape", op("Gather", block_ids, best_blocks), [0, 0, -1])
    replace(head.top_k.outputs[0], best)
    replace(head.top_k.outputs[1], op("GatherElements", ids, places, axis=2))
    return True
