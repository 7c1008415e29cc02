"""A function's local variables and parameters, each in memory of its own."""

from bisect import bisect_right
from dataclasses import dataclass

from nfc_tools.executor.translate.flow import Flow
from nfc_tools.executor.translate.ir import Builder, Value
from nfc_tools.ptx import parser
from nfc_tools.ptx.debug import Local
from nfc_tools.ptx.syntax import Address, Instruction, Variable, bits_of

# nvcc keeps all of a function's locals in one array, and its address in these registers.
FRAME_POINTERS = ("%SP", "%SPL")
_DEPOT = "__local_depot"


@dataclass
class Slot:
    """In a checked run, its validity follows it at `distance`."""

    name: str
    pointer: Value
    size: int
    # Its number among the kernel's locals, once its address has been taken.
    number: int | None = None

    @property
    def distance(self) -> int:
        return (self.size + 15) // 16 * 16


class Frame:
    def __init__(self, code: Builder, is_checked: bool) -> None:
        self._code = code
        self._is_checked = is_checked
        self._slots: dict[str, Slot] = {}
        self._starts: list[int] = []
        self._pieces: list[Slot] = []
        self._depot = ""
        self.size = self.local_size = 0

    def borrow(self, parameter: Variable, pointer: Value) -> None:
        """Parameters and results stay in the caller's frame."""
        self._slots[parameter.name] = Slot("", pointer, parameter.size)

    def declare(self, flow: Flow, known: dict[str, list[Local]]) -> None:
        for name, variable in flow.variables.items():
            if name.startswith(_DEPOT):
                self._depot, self.local_size = name, variable.size
                whole = [Local("", 0, variable.size)]
                pieces = _pieces(flow, variable, known.get(name, [])) if self._is_checked else whole
                self._starts = [piece.offset for piece in pieces]
                self._pieces = [self._new(each.name, each.size, variable.align) for each in pieces]
            elif variable.space in ("local", "param"):
                self._slots[name] = self._new("", variable.size, variable.align)

    @property
    def has_locals(self) -> bool:
        return bool(self._depot)

    def find(self, name: str, offset: int = 0) -> tuple[Slot, int] | None:
        """The slot in which `name + offset` lies, and the offset there."""
        if self._depot and name in (self._depot, *FRAME_POINTERS):
            index = max(bisect_right(self._starts, offset) - 1, 0)
            return self._pieces[index], offset - self._starts[index]
        return (self._slots[name], offset) if name in self._slots else None

    def _new(self, name: str, size: int, align: int) -> Slot:
        # An optimised build aligns a local as its accesses need, so none is left misaligned here.
        slot = Slot(name, Value("ptr", ""), size)
        room = slot.distance + size if self._is_checked else size
        slot.pointer = self._code.reserve(room, max(align, 16))
        if self._is_checked:
            self._code.fill(slot.pointer, 0, room)
        self.size += room + 16
        return slot


def _pieces(flow: Flow, depot: Variable, known: list[Local]) -> list[Local]:
    """The variables that debug information names, and temporaries in the gaps between them."""
    starts = {0, *(each.offset for each in known), *(each.offset + each.size for each in known)}
    spans = {(each.offset, each.offset + each.size) for each in known}
    for instruction in flow.instructions:
        match instruction:
            case Instruction("add", _, (_, "%SP" | "%SPL", str(offset))) if offset.isdigit():
                starts.add(parser.integer(offset))
            case Instruction("ld" | "st", modifiers, operands):
                for operand in operands:
                    if isinstance(operand, Address) and operand.base in FRAME_POINTERS:
                        spans.add((operand.offset, operand.offset + _access_size(modifiers)))
    ordered = sorted(start for start in starts if 0 <= start < depot.size)
    for start, end in spans:
        del ordered[bisect_right(ordered, start) : bisect_right(ordered, end - 1)]
    names = {each.offset: each.name for each in known}
    ends = [*ordered[1:], depot.size]
    return [
        Local(names.get(start, ""), start, end - start)
        for start, end in zip(ordered, ends, strict=True)
    ]


def vector_length(modifiers: tuple[str, ...]) -> int:
    return next((int(word[1:]) for word in modifiers if word in ("v2", "v4", "v8")), 1)


def _access_size(modifiers: tuple[str, ...]) -> int:
    return vector_length(modifiers) * max(map(bits_of, modifiers)) // 8
