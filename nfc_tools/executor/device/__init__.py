"""The scheduler, the checks and the arithmetic that translated kernels call, all of it native."""
