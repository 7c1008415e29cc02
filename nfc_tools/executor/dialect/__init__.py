"""A small subset of Python that compiles to machine code, for what runs per thread or access.

A function marked `@native` is never called from Python. In it, an `int` is an unsigned 64-bit word
that wraps, a `float` is a double, and a `Record` is an address, false when null. It may assign,
branch, loop with `while` and `range`, and call other such functions.
"""
