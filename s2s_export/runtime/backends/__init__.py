"""Backends run a model's graphs: on ONNX Runtime's CPU or CUDA provider, or in PyTorch."""
