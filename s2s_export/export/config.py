"""Every choice and threshold of export. docs/export.md explains the passes that they control."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from s2s_export.bundle.manifest import ShortlistSize

if TYPE_CHECKING:  # the API imports this module without torch
    from s2s_export.model.seq2seq import Seq2Seq
    from s2s_export.run.folder import Run


@dataclass(frozen=True, kw_only=True)
class ExportConfig:
    low_rank: bool = False
    """Also try an int8 variant in which large weights are factorized."""
    skip: Collection[str] = ()
    """Leave out the passes with these names, for example to measure what they gain."""

    # The quality check keeps a variant only if it costs at most this much.
    max_bleu_cost: float = 0.3
    max_sequence_error_cost: float = 0.5

    # A pass applies only from the size at which it was measured to gain.
    min_context_width: int = 256  # project_values
    min_state_width: int = 1024  # multiply_before_reordering
    min_table_saving: int = 1 << 16  # look_up_first_layer, in multiply-adds for each token and direction
    min_vocabulary: int = 1024  # rank_by_blocks
    min_scan_size: int = 256  # unroll_large_layers
    min_int8_lstm_size: int = 128  # quantize_lstms
    min_int8_table: int = 1 << 16  # quantize_tables, in elements
    min_factorized_weight: int = 1 << 17  # factorize_weights, in elements

    # These limits bound the memory that a pass adds, in elements.
    max_table: int = 1 << 24
    max_encoder_table: int = 1 << 23
    max_values_width: int = 1 << 14

    # Export tries these shortlists in order, if the vocabulary is `min_shortlist_ratio` times `common`.
    shortlists: Sequence[ShortlistSize] = (
        ShortlistSize(384, 12),
        ShortlistSize(128, 40),
        ShortlistSize(256, 80),
    )
    min_shortlist_ratio: int = 8

    # A rank is lowered while saving 1% of the multiply-adds adds at most `rank_price` percent to the loss.
    rank_price: float = 0.03
    rank_step: int = 16
    min_rank_saving: float = 0.25  # of all multiply-adds; a smaller saving is not worth any loss
    min_rank_lines: int = 200

    # These become conditions and hints in the table of graphs.
    search_beam_sizes: Sequence[int] = (1, 5)
    min_batch_lines: int = 8  # for the encoder that look_up_first_layer makes
    min_parallel_size: int = 512  # of the decoder; a smaller one is faster with one batch on each core


@dataclass(frozen=True)
class Job:
    """What a pass may read beside its graphs."""

    run: Run
    model: Seq2Seq
    config: ExportConfig
