"""From a run to a checked bundle."""
