"""ONNX Runtime's CUDA provider. docs/gpu.md gives the reasons for its shape."""
