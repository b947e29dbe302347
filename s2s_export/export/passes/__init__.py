"""Rewrites of ONNX graphs into cheaper forms."""
