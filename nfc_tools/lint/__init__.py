"""The lint stage: kernel rules for CUDA, and ruff for Python."""
