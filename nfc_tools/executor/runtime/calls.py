"""Carrying out a test's call: buffers go to the device, the function runs, and they return."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any, Protocol

from nfc_tools.executor.messages import Argument, Buffer, Call, Reference, Returned, Shape
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.channel import Channel
from nfc_tools.report.finding import Finding

_C_TYPES: dict[str, Any] = {"Q": ctypes.c_uint64, "d": ctypes.c_double, "f": ctypes.c_float}
# Stands on both sides of a host buffer, to show a write past either end.
_MARGIN = bytes(range(128, 256)) * 2


class Backend(Protocol):
    def allocate(self, buffer: Buffer) -> int: ...
    def write(self, address: int, content: bytes) -> None: ...
    def read(self, address: int, size: int) -> bytes: ...
    def free(self, address: int) -> None: ...
    def launch(self, stub: int, shape: Shape, arguments: int) -> None: ...
    def finish(self) -> int:
        """Wait for all work, and take the error that it left."""

    def error_name(self, code: int) -> str: ...


def carry_out(call: Call, base: int, backend: Backend, channel: Channel) -> Returned:
    rooms = {n: _host_room(each) for n, each in enumerate(call.buffers) if each.on_host}
    addresses = [
        rooms[index][1] if buffer.on_host else backend.allocate(buffer)
        for index, buffer in enumerate(call.buffers)
    ]
    for buffer, address in zip(call.buffers, addresses, strict=True):
        write: Callable[[int, bytes], None] = system.write if buffer.on_host else backend.write
        write(address, _resolved(buffer.content, buffer.references, addresses))
    values = [_resolved(each.content, each.references, addresses) for each in call.arguments]
    result = b""
    if call.shape:
        kept = [ctypes.create_string_buffer(value) for value in values]
        pointers = system.words([ctypes.addressof(each) for each in kept])
        backend.launch(base + call.offset, call.shape, ctypes.addressof(pointers))
    else:
        result = _call(base + call.offset, call.arguments, values, call.result_codes)
    left = backend.finish()
    error = (struct.unpack_from("i", result)[0] if call.returns_error else 0) or left
    contents: list[bytes | None] = []
    for buffer, address in zip(call.buffers, addresses, strict=True):
        read = system.read if buffer.on_host else backend.read
        contents.append(read(address, len(buffer.content)) if buffer.is_returned else None)
        if not buffer.on_host:
            backend.free(address)
        elif not _has_margins(address, len(buffer.content)):
            message = (
                f"host code wrote outside {buffer.name}, which has {len(buffer.content):,} bytes"
            )
            channel.report(Finding(*call.place, "out-of-bounds", "error", message))
    system.libc.fflush(None)
    return Returned(result, contents, error, backend.error_name(error) if error else "")


def _host_room(buffer: Buffer) -> tuple[object, int]:
    room = ctypes.create_string_buffer(len(buffer.content) + 2 * len(_MARGIN) + 128)
    address = (ctypes.addressof(room) + len(_MARGIN) + 63) // 64 * 64 + buffer.misalignment
    system.write(address - len(_MARGIN), _MARGIN)
    system.write(address + len(buffer.content), _MARGIN)
    return room, address


def _has_margins(address: int, size: int) -> bool:
    starts = (address - len(_MARGIN), address + size)
    return all(system.read(start, len(_MARGIN)) == _MARGIN for start in starts)


def _resolved(content: bytes, references: list[Reference], addresses: list[int]) -> bytes:
    if not references:
        return content
    changed = bytearray(content)
    for each in references:
        struct.pack_into("Q", changed, each.offset, addresses[each.buffer] + each.distance)
    return bytes(changed)


def _c_type(codes: str) -> Any:
    """A lone scalar in a struct is passed as the scalar itself would be."""
    if len(codes) <= 1:
        return _C_TYPES.get(codes)
    fields = [(f"field{index}", _C_TYPES[code]) for index, code in enumerate(codes)]
    return type("Aggregate", (ctypes.Structure,), {"_fields_": fields})


def _call(function: int, arguments: list[Argument], values: list[bytes], result: str) -> bytes:
    kinds = [_c_type(argument.codes) for argument in arguments]
    passed = [
        kind.from_buffer_copy(value.ljust(ctypes.sizeof(kind), b"\0"))
        for kind, value in zip(kinds, values, strict=True)
        if kind
    ]
    result_type = _c_type(result)
    answer = ctypes.CFUNCTYPE(result_type, *filter(None, kinds))(function)(*passed)
    if len(result) == 1:
        return struct.pack(result, answer)
    return bytes(answer) if result else b""
