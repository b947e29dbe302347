"""Reading lines and pairs, tokenizers and metrics."""
