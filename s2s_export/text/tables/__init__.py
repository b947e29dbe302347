"""Pairs from one file: tab-separated, CSV or JSON Lines. docs/files.md gives the rules."""
