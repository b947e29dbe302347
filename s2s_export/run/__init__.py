"""A run is the folder that training or importing writes, and that export reads."""
