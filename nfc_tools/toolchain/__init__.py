"""Finding and calling nvcc and the host compiler."""
