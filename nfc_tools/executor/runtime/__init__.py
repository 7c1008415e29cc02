"""The child process: the stand-in for the CUDA runtime, and what drives and explains launches."""
