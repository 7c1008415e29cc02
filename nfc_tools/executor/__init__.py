"""Runs CUDA programs on the CPU, under checks. docs/executor.md gives the plan of this package."""
