"""The reference kernels: finding them, copying them into a project, and timing them."""
