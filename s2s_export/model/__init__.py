"""Our model family in PyTorch."""
