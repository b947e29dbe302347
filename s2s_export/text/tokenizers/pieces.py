"""SentencePiece BPE."""

import io
import math
from typing import Any

import sentencepiece

from s2s_export.text.tokenizers.base import (
    END,
    PAD,
    SPECIAL_TOKENS,
    START,
    UNKNOWN,
    Tokenizer,
    TokenizerConfig,
)

_WORD_START = "\u2581"
TYPED_WORD_START = "\ufdd0"
"""Stands for a ▁ in the text, which SentencePiece would read as a space. Unicode keeps it for such use."""
_MAX_TRAINING_LINES = 200_000
_MERGES_PER_ROOT_OF_CHARACTERS = 3.5
_LINES_WORTH_A_THREAD = 32


def encode_lines(processor: Any, lines: list[str], threads: int) -> list[list[int]]:
    if len(lines) < _LINES_WORTH_A_THREAD:
        return [processor.encode(line) for line in lines]
    encoded: list[list[int]] = processor.encode(lines, num_threads=threads)
    return encoded


class PieceTokenizer(Tokenizer):
    suffix = "spm"

    def __init__(self, config: TokenizerConfig, content: bytes) -> None:
        super().__init__(config, content)
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=content)
        self.tokens = self._processor.id_to_piece(list(range(len(self._processor))))

    @classmethod
    def learn(cls, config: TokenizerConfig, lines: list[str], reserved: str) -> bytes:
        lines = [_prepared(config, line) for line in lines]
        alphabet = set().union(*lines) - {" "}
        sample = lines[:: math.ceil(len(lines) / _MAX_TRAINING_LINES)]
        smallest = len(alphabet | {*reserved}) + len(SPECIAL_TOKENS) + 1
        # A small corpus gets few pieces, so that each is seen often enough to be learned.
        merges = round(_MERGES_PER_ROOT_OF_CHARACTERS * math.sqrt(sum(map(len, lines))))
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            # The alphabet follows the sample, so that no character of the corpus is unknown.
            sentence_iterator=iter([*sample, *sorted(alphabet)]),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(smallest, min(smallest + merges, config.size or smallest + merges)),
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",  # its default, NFKC, would rewrite targets
            split_digits=True,
            user_defined_symbols=list(reserved),
            unk_id=UNKNOWN,
            pad_id=PAD,
            bos_id=START,
            eos_id=END,
            minloglevel=2,
        )
        return model.getvalue()

    def typed_tokens(self, line: str) -> list[str]:
        # Ids would not do: an unknown piece has its own text only here.
        pieces: list[str] = self._processor.encode_as_pieces(_prepared(self.config, self.clean(line)))
        return pieces

    def _ids(self, lines: list[str], threads: int) -> list[list[int]]:
        return encode_lines(self._processor, [_prepared(self.config, line) for line in lines], threads)

    def _typed_words(self, line: str) -> list[str]:
        words = line.split(" ")
        return [word for word, ids in zip(words, self._ids(words, 1), strict=True) for _ in ids]

    def _join(self, tokens: list[str]) -> str:
        text = "".join(tokens).replace(_WORD_START, self.config.space)
        return text.strip(" ").replace(TYPED_WORD_START, _WORD_START)


def _prepared(config: TokenizerConfig, line: str) -> str:
    return config.fold_case(line).replace(_WORD_START, TYPED_WORD_START)
