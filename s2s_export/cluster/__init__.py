"""Batch inference on Ray Data. docs/cluster.md is the manual."""
