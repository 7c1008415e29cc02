"""Format, lint, compile and test CUDA kernels."""

__version__ = "0.1.0"
