"""The PTX instructions. Each is one function, entered in one table by `@instruction`."""

from nfc_tools.executor.instructions import (
    atomics,
    bits,
    calls,
    comparisons,
    conversions,
    floats,
    integers,
    matrices,
    memory,
    moves,
    synchronization,
    warp,
)
from nfc_tools.executor.instructions.table import translate_instruction

__all__ = [
    "atomics",
    "bits",
    "calls",
    "comparisons",
    "conversions",
    "floats",
    "integers",
    "matrices",
    "memory",
    "moves",
    "synchronization",
    "translate_instruction",
    "warp",
]
