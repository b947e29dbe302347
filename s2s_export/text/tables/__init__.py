"""Pairs from one file, in each format that they come in. docs/files.md gives the rules."""
