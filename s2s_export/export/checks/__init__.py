"""Export publishes a bundle only after these checks."""
