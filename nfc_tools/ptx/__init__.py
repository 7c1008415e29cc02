"""Reading PTX, the assembly language that nvcc emits."""
