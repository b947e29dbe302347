"""The best tokens of a whole vocabulary, without TopK's scalar pass over all of it."""

import numpy as np
import onnx_ir as ir

from s2s_export.export.passes.editing import Editor, constant_input, input_of, producer_of, replace
from s2s_export.runtime.backend import MASKED

SMALLEST_VOCABULARY = 1024


def rank_by_blocks(step: ir.Graph, smallest_block: int = 32) -> bool:
    """The k best tokens lie in the k blocks with the highest maxima. A block with a ban may be one more."""
    top = next(node for node in step if node.op_type == "TopK")
    banning, count = producer_of(input_of(top, 0)), top.inputs[1]
    log_probs, bans = banning.inputs[0], constant_input(banning, 1)
    if len(bans) < SMALLEST_VOCABULARY:
        return False
    editor = Editor(step)
    op, sizes = editor.op, range(smallest_block, 2 * smallest_block + 1)
    size = min(sizes, key=lambda size: -len(bans) % size)
    block_count = -(-len(bans) // size)
    banned_blocks = len(set(np.flatnonzero(bans) // size))
    filling, masked = [0, -len(bans) % size], np.float32(2 * MASKED)
    if any(filling):
        log_probs = op("Pad", log_probs, filling, masked, [2])
    block_bans = op("Reshape", op("Pad", banning.inputs[1], filling), [-1, size])
    blocks = op("Reshape", log_probs, [0, 0, -1, size])  # [batch, beam, block, size]

    wanted = op("Min", op("Add", count, [banned_blocks]), [block_count])
    _, best_blocks = editor.ops(2, "TopK", op("ReduceMax", blocks, [3], keepdims=0), wanted)
    finalists = op("GatherND", blocks, op("Unsqueeze", best_blocks, [3]), batch_dims=2)
    finalists = op("Add", finalists, op("Gather", block_bans, best_blocks))
    best, places = editor.ops(2, "TopK", op("Reshape", finalists, [0, 0, -1]), count)
    block_ids = op("Reshape", op("Range", np.int64(0), np.int64(block_count * size), np.int64(1)), [-1, size])
    ids = op("Reshape", op("Gather", block_ids, best_blocks), [0, 0, -1])
    replace(top.outputs[0], best)
    replace(top.outputs[1], op("GatherElements", ids, places, axis=2))
    return True
