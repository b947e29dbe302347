"""Batch inference on Ray Data. docs/embedding.md is the manual."""
