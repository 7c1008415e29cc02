"""Writing LLVM's language as text, which is many times quicker than building it from objects."""

import struct
from typing import NamedTuple

from nfc_tools.executor.dialect.compiler import Compiled, symbol
from nfc_tools.executor.dialect.records import Record, layout

_FLOAT_BITS = {"float": 32, "double": 64}
_SUFFIXES = {"float": "f32", "double": "f64"}
# Metadata that every module defines.
INVARIANT = "!0"
ACCESS_GROUP = "!1"
_GROUPED = f"!llvm.access.group {ACCESS_GROUP}"


class Unsupported(Exception):
    """PTX that cannot be run faithfully. It is refused if a thread reaches it."""


class Value(NamedTuple):
    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def bits(self) -> int:
        return _FLOAT_BITS.get(self.type) or int(self.type[1:])

    @property
    def is_float(self) -> bool:
        return self.type in _FLOAT_BITS

    @property
    def constant(self) -> int | None:
        return int(self.text) if self.text.isdigit() else None


Argument = Value | int | float
THREAD = Value("i64", "%thread")
# Every function is given it, since the lockstep scheduler runs a row of threads in one loop.
THREAD_X = Value("i32", "%x")
# Where that scheduler keeps its arrays.
AREA = Value("ptr", "%area")


def integer(bits: int, number: int) -> Value:
    return Value(f"i{bits}", str(number % (1 << bits)))


def like(model: Value, argument: Argument) -> Value:
    """A Python number as a constant of the model's type."""
    if isinstance(argument, Value):
        return argument
    if model.is_float:
        return Value(model.type, f"0x{struct.pack('>d', argument).hex()}")
    return integer(model.bits, int(argument))


class Builder:
    """The body of one function. `prologue` runs first, and may be added to at any time."""

    def __init__(self, natives: dict[str, Compiled], used: dict[str, None]) -> None:
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self._natives = natives
        self._used = used
        self._names = 0
        self._steady: dict[tuple[str, Value, int], Value] = {}

    def emit(self, kind: str, instruction: str, *, first: bool = False) -> Value:
        self._names += 1
        (self.prologue if first else self.lines).append(f"%v{self._names} = {instruction}")
        return Value(kind, f"%v{self._names}")

    def reserve(self, size: int, align: int = 16) -> Value:
        return self.emit("ptr", f"alloca [{size} x i8], align {align}", first=True)

    def binary(self, operation: str, left: Value, right: Argument) -> Value:
        right = like(left, right)
        if right.text == "0" and operation in ("add", "or", "xor", "shl", "lshr"):
            return left
        return self.emit(left.type, f"{operation} {left}, {right.text}")

    def compare(self, relation: str, left: Value, right: Argument) -> Value:
        test = "fcmp" if left.is_float else "icmp"
        return self.emit("i1", f"{test} {relation} {left}, {like(left, right).text}")

    def select(self, condition: Value, yes: Argument, no: Argument) -> Value:
        model = yes if isinstance(yes, Value) else no
        assert isinstance(model, Value)
        return self.emit(model.type, f"select {condition}, {like(model, yes)}, {like(model, no)}")

    def cast(self, operation: str, value: Value, kind: str) -> Value:
        return value if value.type == kind else self.emit(kind, f"{operation} {value} to {kind}")

    def resize(self, value: Value, bits: int, signed: bool = False) -> Value:
        """The value's bits as an integer of this width."""
        if value.is_float:
            value = self.cast("bitcast", value, f"i{value.bits}")
        if value.constant is not None and not signed:
            return integer(bits, value.constant)
        operation = "trunc" if bits < value.bits else "sext" if signed else "zext"
        return self.cast(operation, value, f"i{bits}")

    def reinterpret(self, value: Value, kind: str, signed: bool = False) -> Value:
        if value.type == kind:
            return value
        return self.cast("bitcast", self.resize(value, Value(kind, "").bits, signed), kind)

    def extract(self, value: Value, index: int, bits: int) -> Value:
        """One of the equal parts of a value, counted from the low end."""
        whole = self.resize(value, value.bits)
        return self.resize(self.binary("lshr", whole, index * bits), bits)

    def pack(self, parts: list[Value]) -> Value:
        width = sum(part.bits for part in parts)
        whole = self.resize(parts[0], width)
        for index, part in enumerate(parts[1:], 1):
            shifted = self.binary("shl", self.resize(part, width), index * part.bits)
            whole = self.binary("or", whole, shifted)
        return whole

    def intrinsic(self, name: str, first: Value, *others: Argument) -> Value:
        listed = ", ".join(str(like(first, each)) for each in (first, *others))
        suffix = _SUFFIXES.get(first.type, first.type)
        return self.emit(first.type, f"call {first.type} @llvm.{name}.{suffix}({listed})")

    def native(self, function: object, *arguments: Value | int, alias: str = "") -> Value:
        """Call a native function. Integers of any width are passed as words."""
        name = getattr(function, "__name__", "")
        self._used[name] = None
        compiled = self._natives[name]
        words = [
            integer(64, each) if isinstance(each, int) else self.reinterpret(each, kind)
            for each, kind in zip(arguments, compiled.parameters, strict=True)
        ]
        call = f"call {compiled.result} @{alias or symbol(name)}({', '.join(map(str, words))})"
        if compiled.result == "void":
            self.lines.append(call)
            return integer(64, 0)
        return self.emit(compiled.result, call)

    def offset(self, pointer: Value, distance: Value | int, *, first: bool = False) -> Value:
        if isinstance(distance, int):
            if distance == 0:
                return pointer
            distance = integer(64, distance)
        return self.emit("ptr", f"getelementptr i8, {pointer}, {distance}", first=first)

    def load(self, kind: str, pointer: Value) -> Value:
        return self.emit(kind, f"load {kind}, {pointer}, align 1, {_GROUPED}")

    def store(self, value: Value, pointer: Value) -> None:
        self.lines.append(f"store {value}, {pointer}, align 1, {_GROUPED}")

    def fill(self, pointer: Value, byte: int, size: int) -> None:
        self.lines.append(f"call void @llvm.memset.p0.i64({pointer}, i8 {byte}, i64 {size}, i1 0)")

    def field(self, record: Value, kind: type[Record], name: str) -> Value:
        return self.offset(self.cast("inttoptr", record, "ptr"), layout(kind)[name][0])

    def fixed(self, record: Value, kind: type[Record], name: str, result: str = "i64") -> Value:
        """A field that does not change while the function runs."""
        return self.steady(result, record, layout(kind)[name][0])

    def steady(self, kind: str, start: Value, offset: int) -> Value:
        """Memory that does not change while the function runs. It is read once, on entry."""
        if (kind, start, offset) not in self._steady:
            pointer = start
            if start.type != "ptr":
                pointer = self.emit("ptr", f"inttoptr {start} to ptr", first=True)
            place = self.offset(pointer, offset, first=True)
            read = f"load {kind}, {place}, align 1, !invariant.load {INVARIANT}, {_GROUPED}"
            self._steady[kind, start, offset] = self.emit(kind, read, first=True)
        return self._steady[kind, start, offset]
