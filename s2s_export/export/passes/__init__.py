"""These passes rewrite the graphs into equal ones that are faster."""
