"""From another format to a run."""
