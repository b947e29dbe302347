"""The model family in PyTorch, and runs."""
