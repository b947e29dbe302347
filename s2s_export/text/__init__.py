"""Readers of lines and pairs, sentence splitting, and tokenizers."""
