"""The table of instructions, and the view of one instruction that their functions are given."""

from collections.abc import Callable, Mapping
from typing import Literal, TypeVar

from nfc_tools.executor.device.access import COMPUTED_HALF
from nfc_tools.executor.translate.context import Context
from nfc_tools.executor.translate.ir import Unsupported, Value, integer
from nfc_tools.executor.translate.registers import Tracked, Undefined, any_undefined, undefined_bits
from nfc_tools.ptx.syntax import Instruction, PtxError, bits_of

T = TypeVar("T")
Family = Literal["integer", "float", "any"]


class Operation:
    def __init__(self, context: Context, instruction: Instruction) -> None:
        self.context = context
        self.code = context.code
        self.instruction = instruction
        self.opcode = instruction.opcode
        self.operands = instruction.operands
        self.types = [word for word in instruction.modifiers if bits_of(word)]
        self.type = self.types[-1] if self.types else ""
        self.bits = bits_of(self.type)
        self.is_signed = self.type.startswith("s")
        self._inputs: list[Undefined] = []

    def has(self, *words: str) -> bool:
        return any(word in self.instruction.modifiers for word in words)

    def choice(self, options: Mapping[str, T], default: T | None = None) -> T:
        """The option that one of the modifiers names."""
        named = (options[word] for word in self.instruction.modifiers if word in options)
        chosen = next(named, default)
        if chosen is None:
            raise self.unsupported()
        return chosen

    def unsupported(self) -> Unsupported:
        return _refusal(self.instruction)

    def names(self, index: int) -> tuple[str, ...]:
        """The elements of a vector, the parts of `a|b`, or the one name of a plain operand."""
        operand = self.operands[index]
        if isinstance(operand, tuple):
            return operand
        if not isinstance(operand, str) or operand[0] == "[":
            raise self.unsupported()
        return tuple(operand.split("|"))

    def tracked(self, index: int, ptx_type: str = "") -> Tracked:
        """An operand, for an instruction that works out its own undefined bits."""
        return self.context.read(self.names(index)[0], ptx_type or self.type)

    def source(self, index: int, ptx_type: str = "") -> Value:
        """An operand. If any of its bits is undefined, all of the result's are."""
        value, undefined = self.tracked(index, ptx_type)
        self._inputs.append(undefined)
        return value

    def sources(self, ptx_type: str = "") -> list[Value]:
        return [self.source(index, ptx_type) for index in range(1, len(self.operands))]

    def result(self, value: Value, part: int = 0, *, signed: bool = False) -> None:
        undefined = any_undefined(self.code, self._inputs)
        if undefined and self.type.endswith("16x2") and value.bits == 32 and len(self.types) == 1:
            # Each half depends on that half of the inputs alone.
            marks = integer(16, COMPUTED_HALF)
            whole = [undefined_bits(self.code, each, 32) for each in self._inputs if each]
            halves = (
                any_undefined(self.code, [self.code.extract(each, n, 16) for each in whole])
                for n in (0, 1)
            )
            undefined = self.code.pack(
                [self.code.select(each, marks, 0) for each in halves if each]
            )
        self.assign(Tracked(value, undefined), part, signed=signed)

    def assign(self, content: Tracked, part: int = 0, *, signed: bool = False) -> None:
        names = self.names(0)
        if part < len(names) and names[part] != "_":
            if not self.context.flow.register_type(names[part]):
                raise Unsupported(f"the PTX operand `{names[part]}`")
            self.context.registers.write(names[part], content, signed)


Handler = Callable[[Operation], None]
_TABLE: dict[tuple[str, Family], tuple[Handler, frozenset[str]]] = {}


def instruction(
    opcodes: str, modifiers: str = "", family: Family = "any"
) -> Callable[[Handler], Handler]:
    """`modifiers` lists all that the function honours, types apart. Any other is refused."""

    def enter(handler: Handler) -> Handler:
        for opcode in opcodes.split():
            _TABLE[opcode, family] = handler, frozenset(modifiers.split())
        return handler

    return enter


def translate_instruction(context: Context, instruction: Instruction) -> None:
    operation = Operation(context, instruction)
    family: Family = "float" if operation.type.startswith(("f", "bf")) else "integer"
    entry = _TABLE.get((instruction.opcode, family)) or _TABLE.get((instruction.opcode, "any"))
    context.unit.facts.addresses_host |= "sys" in instruction.modifiers
    try:
        if entry is None or not entry[1].union(operation.types).issuperset(instruction.modifiers):
            raise operation.unsupported()
        entry[0](operation)
    except (Unsupported, PtxError) as reason:
        context.refuse(str(reason))


def _refusal(instruction: Instruction) -> Unsupported:
    return Unsupported(f"the PTX instruction `{instruction.name}`")
