"""Preprocessing turns lines into token ids, and postprocessing turns hypotheses into translations."""
