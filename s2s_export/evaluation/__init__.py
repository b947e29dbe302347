"""Metrics, comparisons of two models, and plots. None of this needs torch."""
