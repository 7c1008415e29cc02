"""The state of one function's translation: where it has got to, and what its names mean."""

import re
import struct

from nfc_tools.executor.device import access, events, windows
from nfc_tools.executor.device.state import Thread, Worker
from nfc_tools.executor.translate.bodies import analysed
from nfc_tools.executor.translate.flow import Block
from nfc_tools.executor.translate.frame import Frame, Slot
from nfc_tools.executor.translate.ir import (
    THREAD,
    Builder,
    Unsupported,
    Value,
    integer,
)
from nfc_tools.executor.translate.pointers import known_pointers
from nfc_tools.executor.translate.registers import Registers, Tracked, Undefined, machine_type
from nfc_tools.executor.translate.special import special_register
from nfc_tools.executor.translate.unit import Named, Unit, function_address, index_in
from nfc_tools.ptx import parser
from nfc_tools.ptx.syntax import Function, Location, Variable, bits_of

CALLER_SITE = Value("i64", "%caller")
_HEXADECIMAL_FLOAT = re.compile(r"(-?)0([fFdD])([0-9a-fA-F]{8}|[0-9a-fA-F]{16})")
_DECIMAL_FLOAT = re.compile(r"-?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?")
_SYMBOL_WITH_OFFSET = re.compile(r"([\w$%]+)\+(-?\d+)")


def literal_bits(text: str, ptx_type: str) -> int:
    """The bits of a numeric literal, where one of this type is expected."""
    formats = {32: ">f", 64: ">d"}
    bits = bits_of(ptx_type)
    if found := _HEXADECIMAL_FLOAT.fullmatch(text):
        given = 4 * len(found[3])
        pattern = int(found[3], 16) ^ bool(found[1]) << given - 1
        if given == bits or bits not in formats:
            return pattern
        (number,) = struct.unpack(formats[given], pattern.to_bytes(given // 8))
    elif _DECIMAL_FLOAT.fullmatch(text):
        number = float(text)
    elif ptx_type in ("f32", "f64"):
        number = parser.integer(text)
    else:
        return parser.integer(text)
    if bits not in formats:
        raise Unsupported(f"the literal `{text}` as a .{ptx_type}")
    return int.from_bytes(struct.pack(formats[bits], number))


def parameter_offsets(kernel: Function) -> tuple[dict[str, int], int]:
    """Where each of a kernel's parameters lies, and the size of them all."""
    offsets, end = {}, 0
    for parameter in kernel.parameters:
        align = parameter.align or bits_of(parameter.type) // 8
        offsets[parameter.name] = -(-end // align) * align
        end = offsets[parameter.name] + parameter.size
    return offsets, end


class Context:
    def __init__(self, unit: Unit, function: Function) -> None:
        self.unit = unit
        self.function = function
        self.number = unit.functions.index(function.name)
        self.is_checked = unit.mode.is_checked
        self.code = Builder(unit.natives, unit.used_natives)
        self.analysis = analysed(unit, function)
        self.flow = self.analysis.flow
        self.kernel_parameters = parameter_offsets(function)[0] if function.is_kernel else {}
        self.registers = Registers(self.code, self.flow, self.analysis, self.is_checked)
        self.frame = Frame(self.code, self.is_checked)
        self.frame.declare(self.flow, unit.source.locals if self.is_checked else {})
        self.pointers = known_pointers(self.flow, self.analysis, self.frame)
        self.block = Block()
        self.block_index = 0
        self.position = 0
        self.is_user_code = False
        self._location: Location | None = None
        self._is_user_function = unit.source.is_users(function)

    def move_to(self, location: Location) -> None:
        """Library code that was inlined into the user's keeps the site of the call."""
        if not location.line:
            return
        self.is_user_code = location.file in self.unit.source.user_files
        if self.is_user_code or (self.function.is_kernel and not self._is_user_function):
            self._location = location
        elif not self._is_user_function:
            self._location = None

    @property
    def site(self) -> Value:
        if self._location is None:
            return CALLER_SITE
        return integer(64, self.unit.sites.number(self._location, self.number, self.position))

    def worker_field(self, name: str, result: str = "i64") -> Value:
        return self.code.fixed(self.code.fixed(THREAD, Thread, "worker"), Worker, name, result)

    def read(self, name: str, ptx_type: str) -> Tracked:
        """An operand as a value of this type."""
        kind = machine_type(ptx_type)
        if name[0] == "!":
            value, undefined = self.read(name[1:], ptx_type)
            return Tracked(self.code.binary("xor", value, 1), undefined)
        value, undefined = self._meaning(name, ptx_type)
        if undefined and undefined.bits > 1:
            undefined = self.code.resize(undefined, bits_of(ptx_type))
        return Tracked(self.code.reinterpret(value, kind), undefined)

    def _meaning(self, name: str, ptx_type: str) -> Tracked:
        if name[0] in "-.0123456789":
            return Tracked(integer(bits_of(ptx_type), literal_bits(name, ptx_type)))
        if place := self.frame.find(name):
            return Tracked(self.address_in(*place))
        if self.flow.register_type(name):
            return self.registers.read(name)
        if found := _SYMBOL_WITH_OFFSET.fullmatch(name):
            return Tracked(self.code.binary("add", self._address_of(found[1]), int(found[2])))
        if name[0] == "%" or name == "WARP_SZ":
            return Tracked(special_register(self.code, name, self.unit))
        return Tracked(self._address_of(name))

    def address_in(self, slot: Slot, offset: int) -> Value:
        address = self.code.cast("ptrtoint", slot.pointer, "i64")
        if self.is_checked:
            known = self.unit.facts.locals
            if slot.number is None:
                slot.number = len(known)
                known.append(Named(slot.name, slot.size, slot.distance))
            address = self.code.native(windows.local_address, THREAD, address, slot.number)
        return self.code.binary("add", address, offset)

    def variable(self, name: str) -> Variable | None:
        return self.flow.variables.get(name) or self.unit.source.module.variables.get(name)

    def _address_of(self, name: str) -> Value:
        if name in self.kernel_parameters:
            start = self.worker_field("parameters")
            return self.code.binary("add", start, self.kernel_parameters[name])
        if name in self.unit.source.module.functions:
            return integer(64, function_address(name))
        variable = self.variable(name)
        if variable and variable.space == "shared":
            return integer(64, self.unit.shared_address(variable))
        if variable is None or name in self.flow.variables:
            raise Unsupported(f"the PTX operand `{name}`")
        if "extern" in variable.qualifiers:
            raise Unsupported(f"the device variable `{name}`, which no source defines")
        index = index_in(self.unit.facts.symbols, name)
        return self.code.steady("i64", self.worker_field("symbols", "ptr"), 8 * index)

    def require_defined(self, undefined: Undefined, use: int) -> None:
        if undefined:
            self.code.native(access.require_defined, THREAD, undefined, self.site, use)

    def pause(self, event: int, *details: Value | int) -> Value:
        padded = (*details, 0, 0, 0)[:3]
        return self.code.native(events.pause, THREAD, event, self.site, *padded)

    def refuse(self, what: str) -> None:
        self.pause(events.UNSUPPORTED, index_in(self.unit.facts.texts, what))
