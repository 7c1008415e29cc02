"""From the PTX of one kernel, and of all that it calls, to host code."""
