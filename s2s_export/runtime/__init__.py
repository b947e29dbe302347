"""Translator, batching, the search and the backends."""
