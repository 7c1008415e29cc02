"""Registers, and which of their bits are undefined."""

from typing import NamedTuple

from nfc_tools.executor.device import lockstep
from nfc_tools.executor.device.state import Thread
from nfc_tools.executor.translate.analysis import Analysis
from nfc_tools.executor.translate.flow import Flow
from nfc_tools.executor.translate.ir import AREA, THREAD, THREAD_X, Builder, Value, integer
from nfc_tools.ptx.syntax import bits_of

# Set bits are undefined. A single bit stands for all of the value's, and None for none of them.
Undefined = Value | None


class Tracked(NamedTuple):
    value: Value
    undefined: Undefined = None


def machine_type(ptx_type: str) -> str:
    return {"f32": "float", "f64": "double"}.get(ptx_type) or f"i{bits_of(ptx_type)}"


def undefined_bits(code: Builder, undefined: Undefined, bits: int) -> Value:
    if undefined is None:
        return integer(bits, 0)
    return code.resize(undefined, bits, signed=undefined.bits == 1)


def any_undefined(code: Builder, parts: list[Undefined]) -> Undefined:
    """One bit, set if any bit of any part is."""
    result = None
    for part in dict.fromkeys(filter(None, parts)):
        flag = part if part.bits == 1 else code.compare("ne", part, 0)
        result = flag if result is None else code.binary("or", result, flag)
    return result


def element(code: Builder, array: int, size: int, index: Value) -> Value:
    """The place of a thread's element in one of the lockstep scheduler's arrays."""
    return code.offset(code.offset(AREA, array), code.binary("mul", index, size))


def own_element(code: Builder, array: int, size: int) -> Value:
    return element(code, array, size, linear_index(code))


def linear_index(code: Builder) -> Value:
    return code.binary("add", code.fixed(THREAD, Thread, "row"), code.resize(THREAD_X, 64))


class Registers:
    """Within a block a register is just its last value. It has memory only to outlive a block."""

    def __init__(self, code: Builder, flow: Flow, analysis: Analysis, is_checked: bool) -> None:
        self._code = code
        self._flow = flow
        self._suspect = analysis.suspect if is_checked else set()
        self._current: dict[str, Tracked] = {}
        self._changed: dict[str, None] = {}
        self._homes: dict[str, tuple[Value, Value | None]] = {}
        self._carried = {name: number for number, name in enumerate(analysis.carried)}
        for name in sorted(analysis.unset - self._carried.keys()):
            self.write(name, Tracked(integer(64, 0), integer(1, 1)))
        self.end_block(analysis.unset)

    def read(self, name: str) -> Tracked:
        if name not in self._current:
            kind = self._flow.register_type(name)
            home, marks = self._home(name)
            if name in self._carried:
                value = self._code.load("i8" if kind == "pred" else machine_type(kind), home)
                value = self._code.reinterpret(value, machine_type(kind))
            else:
                value = self._code.emit(machine_type(kind), f"load {machine_type(kind)}, {home}")
            bits = f"i{value.bits}"
            undefined = marks and self._code.emit(bits, f"load {bits}, {marks}")
            self._current[name] = Tracked(value, undefined)
        return self._current[name]

    def write(self, name: str, content: Tracked, signed: bool = False) -> None:
        """A value narrower than the register is extended, as loads and conversions do."""
        value, undefined = content
        bits = bits_of(self._flow.register_type(name))
        if name not in self._suspect:
            undefined = None
        if value.bits != bits:
            value = self._code.resize(value, bits, signed)
            if undefined and undefined.bits > 1:
                undefined = self._code.resize(undefined, bits, signed)
        self._current[name] = Tracked(value, undefined)
        self._changed[name] = None

    def end_block(self, live: set[str]) -> None:
        for name in filter(live.__contains__, self._changed):
            value, undefined = self._current[name]
            home, marks = self._home(name)
            value = self._code.reinterpret(value, machine_type(self._flow.register_type(name)))
            if name in self._carried:
                self._code.store(self._code.resize(value, 8) if value.bits == 1 else value, home)
            else:
                self._code.lines.append(f"store {value}, {home}")
            if marks:
                bits = undefined_bits(self._code, undefined, value.bits)
                self._code.lines.append(f"store {bits}, {marks}")
        self._current.clear()
        self._changed.clear()

    def _home(self, name: str) -> tuple[Value, Value | None]:
        if name in self._carried:
            array = lockstep.REGISTERS + self._carried[name] * lockstep.REGISTER_STRIDE
            size = max(bits_of(self._flow.register_type(name)) // 8, 1)
            return own_element(self._code, array, size), None
        if name not in self._homes:
            kind = self._flow.register_type(name)
            home = self._code.emit("ptr", f"alloca {machine_type(kind)}", first=True)
            marks = None
            if name in self._suspect:
                marks = self._code.emit("ptr", f"alloca i{bits_of(kind)}", first=True)
            self._homes[name] = home, marks
        return self._homes[name]
