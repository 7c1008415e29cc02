"""The local variables that the DWARF sections of `nvcc -G` place in each function's frame.

The sections are assembler text with symbolic addresses, which no DWARF library reads.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct

from nfc_tools.ptx.syntax import Module

_DATA = re.compile(r"^\s*\.b(8|16|32|64)\s+(.*)", re.MULTILINE)
_ARRAY, _PARAMETER, _POINTER, _REFERENCE, _SUBRANGE = 0x01, 0x05, 0x0F, 0x10, 0x21
_LOCATION, _NAME, _BYTE_SIZE, _UPPER_BOUND = 0x02, 0x03, 0x0B, 0x2F
_ORIGIN, _COUNT, _TYPE, _LINKAGE_NAME = 0x31, 0x37, 0x49, 0x2007
_STRING, _FLAG_PRESENT = 0x08, 0x19
_FIXED_FORMS = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x10: 4, 0x13: 4}
_BLOCK_FORMS = {0x03: 2, 0x04: 4, 0x0A: 1}
_VARIABLE_FORMS = (0x0D, 0x0F)
_PLUS_CONSTANT = 0x23

_Entry = dict[int, int]


class Local(Struct, frozen=True):
    name: str
    offset: int
    size: int


class _Reader:
    def __init__(self, section: str) -> None:
        self.data = bytearray()
        self.symbols: dict[int, str] = {}
        self.position = 0
        for bits, values in _DATA.findall(section):
            if bits == "8":
                self.data += bytes(int(value) & 255 for value in values.split(","))
                continue
            if not values[0].isdigit():
                self.symbols[len(self.data)] = values.strip()
            self.data += int(values if values[0].isdigit() else 0).to_bytes(
                int(bits) // 8, "little"
            )

    def fixed(self, size: int) -> int:
        self.position += size
        return int.from_bytes(self.data[self.position - size : self.position], "little")

    def leb(self) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.position]
            self.position += 1
            value |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                return value

    def attribute(self, form: int) -> int:
        """A number's value, or the position of a string or block."""
        if form in _FIXED_FORMS:
            return self.fixed(_FIXED_FORMS[form])
        if form in _VARIABLE_FORMS:
            return self.leb()
        if form == _FLAG_PRESENT:
            return 1
        if form == _STRING:
            length = self.data.index(0, self.position) + 1 - self.position
        else:
            length = self.fixed(_BLOCK_FORMS[form])
        self.position += length
        return self.position - length

    def string(self, start: int) -> str:
        return self.data[start : self.data.index(0, start)].decode(errors="replace")


def locals_by_frame(module: Module) -> dict[str, list[Local]]:
    """Keyed by the frame's symbol, such as `__local_depot3`. Those of unknown size are left out."""
    if "__local_depot" not in module.sections.get("debug_info", ""):
        return {}
    info = _Reader(module.sections["debug_info"])
    entries = dict(_entries(info, _Reader(module.sections["debug_abbrev"])))
    frames = defaultdict(list)
    for entry in entries.values():
        start = entry.get(_LOCATION, -2)
        frame = info.symbols.get(start + 1, "")
        if frame.startswith("__local_depot") and info.data[start + 9] == _PLUS_CONSTANT:
            declared = entries.get(entry.get(_ORIGIN, 0), entry)
            info.position = start + 10
            if _NAME in declared and (size := _size(entries, declared)):
                frames[frame].append(Local(info.string(declared[_NAME]), info.leb(), size))
    return frames


def parameter_names(module: Module, symbol: str) -> list[str]:
    """As the source has them. Without debug information there are none."""
    if "debug_info" not in module.sections:
        return []
    info = _Reader(module.sections["debug_info"])
    entries = (entry for _, entry in _entries(info, _Reader(module.sections["debug_abbrev"])))
    for entry in entries:
        if _LINKAGE_NAME in entry and info.string(entry[_LINKAGE_NAME]) == symbol:
            parameters = takewhile(lambda each: each[0] == _PARAMETER, entries)
            return [info.string(each[_NAME]) if _NAME in each else "" for each in parameters]
    return []


def _entries(info: _Reader, table: _Reader) -> Iterator[tuple[int, _Entry]]:
    """Each entry by its offset, with its tag under key 0 and an array's length as its count."""
    shapes = {}
    while code := table.leb():
        tag, _ = table.leb(), table.fixed(1)
        shapes[code] = (tag, list(iter(lambda: (table.leb(), table.leb()), (0, 0))))
    info.position = 11
    array: _Entry = {}
    while info.position < len(info.data):
        offset = info.position
        if code := info.leb():
            tag, attributes = shapes[code]
            entry = {name: info.attribute(form) for name, form in attributes}
            entry[0] = tag
            if tag == _ARRAY:
                array = entry
            elif tag == _SUBRANGE:
                length = entry.get(_COUNT, entry.get(_UPPER_BOUND, -1) + 1)
                array[_COUNT] = array.get(_COUNT, 1) * length
            yield offset, entry


def _size(entries: dict[int, _Entry], entry: _Entry) -> int:
    if _BYTE_SIZE in entry:
        return entry[_BYTE_SIZE]
    if entry[0] in (_POINTER, _REFERENCE):
        return 8
    inner = entries.get(entry.get(_TYPE, 0))
    return entry.get(_COUNT, 1) * _size(entries, inner) if inner else 0
