"""The compile stage: diagnostics, and what each kernel uses."""
