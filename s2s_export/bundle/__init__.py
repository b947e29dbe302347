"""The manifest and the format of a bundle on disk."""
