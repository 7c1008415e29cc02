"""The parts of a PTX module, as the parser gives them. Type names carry no leading dot."""

import re
from functools import cache

from msgspec import Struct

from nfc_tools.errors import NfcError


class PtxError(NfcError):
    """Text that is not understood as PTX. Nothing is ever passed over in silence."""


class Address(Struct, frozen=True):
    """`[base+offset]`, where the base is a register, a symbol or a number."""

    base: str
    offset: int = 0


# A string is a register, a symbol or a literal, perhaps as `!%p` or `%r|%p`. A tuple is a vector
# in braces, or a call's list in parentheses.
Operand = str | Address | tuple[str, ...]


class Instruction(Struct, frozen=True):
    """`@guard opcode.modifier... operands;`"""

    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    # A predicate register, after "!" if it is negated.
    guard: str = ""

    @property
    def name(self) -> str:
        return ".".join((self.opcode, *self.modifiers))


class Variable(Struct, frozen=True):
    """A declaration in any state space, registers and parameters included."""

    name: str
    space: str
    type: str
    # Elements in all: 1 for a scalar, and 0 for an array of unknown length.
    count: int = 1
    is_array: bool = False
    align: int = 0
    # For `%r<5>`, which declares %r0 to %r4, this is 5.
    numbered: int = 0
    # Literals, or addresses such as `generic(table)+4`, with the braces flattened.
    initializer: tuple[str, ...] = ()
    # All other words before the name, such as "extern", "visible" or "attribute(.managed)".
    qualifiers: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.count * bits_of(self.type) // 8


class Label(Struct, frozen=True):
    name: str


class Location(Struct, frozen=True):
    """`.loc`. The file is a key of `Module.files`, and line 0 means no line."""

    file: int
    line: int
    column: int
    inlined_at: tuple[int, int, int] | None = None


class Scope(Struct, frozen=True):
    """A brace. Names that are declared within a pair end with it."""

    opens: bool


class Directive(Struct, frozen=True):
    """Any other statement, such as `.pragma` or `.branchtargets`."""

    name: str
    arguments: str


Statement = Instruction | Variable | Label | Location | Scope | Directive


class Function(Struct, frozen=True):
    name: str
    is_kernel: bool
    parameters: tuple[Variable, ...]
    results: tuple[Variable, ...]
    linkage: tuple[str, ...]
    # Such as `.maxntid 256, 1, 1`.
    directives: tuple[Directive, ...]
    # Without comments, for `parse_body`; None if only declared. Most bodies are never needed.
    body: str | None


class Module(Struct):
    # `.version`, `.target` and the like.
    directives: list[Directive] = []
    variables: dict[str, Variable] = {}
    functions: dict[str, Function] = {}
    files: dict[int, str] = {}
    # The unparsed text of each debug section, under a name such as "debug_info".
    sections: dict[str, str] = {}


_TYPE = re.compile(r"(?:[bsuf]|bf|tf)(\d+)(x2)?")
_OTHER_TYPES = {"pred": 1, "e4m3": 8, "e5m2": 8, "e4m3x2": 16, "e5m2x2": 16}
_OPAQUE_TYPES = ("texref", "samplerref", "surfref")


@cache
def bits_of(word: str) -> int:
    """The width of a type, or 0 for a word that names none."""
    if found := _TYPE.fullmatch(word):
        return int(found[1]) * (2 if found[2] else 1)
    return 64 if word in _OPAQUE_TYPES else _OTHER_TYPES.get(word, 0)
