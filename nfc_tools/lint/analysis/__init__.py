"""The analysis that all rules share.

Each function is run once on symbols (`terms`), with its helpers inlined and, for a kernel, with
what its launch says of the block and the arguments. The run leaves a `Trace` of `events`. Rules
read traces, and ask `ranges` and `sampling` about the terms in them.
"""
