"""The functions of the CUDA runtime. Each is one function, entered in one table by `@api`."""
