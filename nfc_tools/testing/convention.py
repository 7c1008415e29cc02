"""How the host's calling convention passes a value of each type."""

import platform
from collections.abc import Iterator

from nfc_tools.testing.signatures import CType

_FLOAT_CODES = {"float32": "f", "float64": "d"}
_IN_REGISTERS = 16
_IS_X86 = platform.machine() == "x86_64"


def leaves(kind: CType, offset: int = 0) -> Iterator[tuple[int, CType]]:
    """The scalars within a type, with their offsets."""
    if kind.kind == "struct":
        for field in kind.fields:
            yield from leaves(field.type, offset + field.offset)
    elif kind.kind == "array" and kind.target:
        for start in range(0, kind.size, kind.target.size or 1):
            yield from leaves(kind.target, offset + start)
    else:
        yield offset, kind


def codes_of(kind: CType) -> str:
    """A struct of these `struct` codes is passed just as the type is."""
    if kind.kind == "void":
        return ""
    words = range(0, kind.size, 8)
    if kind.size > 2 * _IN_REGISTERS:
        return "Q" * len(words)
    scalars = {
        offset: _FLOAT_CODES.get(leaf.dtype, "Q") if leaf.is_builtin else "Q"
        for offset, leaf in leaves(kind)
    }
    if not scalars:
        return "" if _IS_X86 else "Q"
    if len(scalars) <= 4 and set(scalars.values()) in ({"f"}, {"d"}):
        return "".join(scalars.values())
    if kind.size > _IN_REGISTERS or not _IS_X86:
        return "Q" * len(words)
    integer_words = {offset // 8 * 8 for offset, code in scalars.items() if code == "Q"}
    return "".join("Q" if word in integer_words else "d" for word in words)
