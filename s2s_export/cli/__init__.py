"""The s2s command. Each module parses, calls and prints."""
