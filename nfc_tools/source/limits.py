"""How deeply code may nest. Each limit is far past real use, and bounds a file's time."""

import re

# clang's own, which it enforces as it parses.
BRACKETS = 256
INCLUDES = 200

LOOPS = 64
# Of operators in one expression, and of the arms of `else if` and `switch`.
CHAIN = 2500


def overflows_parser(code: bytes) -> bool:
    """Whether a chain looks long enough to explain that clang ran out of stack."""
    statements = re.split(rb"[;}](?!\s*else\b)", code)
    return any(len(re.findall(rb"[-+*/&|^!~?<(]|\belse\b", each)) > CHAIN for each in statements)


class TooDeep(Exception):
    def __init__(self, what: str = "operators or `else if`", limit: int = CHAIN) -> None:
        super().__init__(
            f"nests {what} more than {limit:,} deep, so it was not checked; exclude it"
        )
