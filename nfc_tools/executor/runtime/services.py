"""`printf`, `assert`, `malloc` and `free`, for kernels."""

import ctypes
import re
import struct

from nfc_tools.executor.device import state
from nfc_tools.executor.device.state import Thread
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.memory import Memory
from nfc_tools.executor.runtime.objects import local_at
from nfc_tools.executor.runtime.system import libc

_CONVERSION = re.compile(rb"%([-+ #0]*(?:\d+|\*)?(?:\.(?:\d+|\*)?)?)(hh?|ll?|[zjt])?([a-zA-Z%])")


class Services:
    def __init__(self, memory: Memory, is_checked: bool) -> None:
        self._memory = memory
        self._is_checked = is_checked

    def print(self, thread: Thread, template: int, arguments: int) -> list[slice]:
        """Returns where each value lay. C's own stream keeps the order with the host's output."""
        values = _Arguments(self._view(thread, arguments))

        def formatted(found: re.Match[bytes]) -> bytes:
            flags, length, letter = found.groups()
            if letter == b"%":
                return letter
            flags = re.sub(rb"\*", lambda _: b"%d" % values.take("i"), flags)
            value: object
            if letter in b"eEfFgGaA":
                value = ctypes.c_double(values.take("d"))
            elif letter == b"s":
                address = values.take("Q")
                value = self.text(thread, address) if address else b"(null)"
            elif letter in b"diouxXcp":
                is_long = letter == b"p" or (length and not length.startswith(b"h"))
                value = ctypes.c_int64(values.take("q" if is_long else "i"))
            else:
                return found[0]
            specification = b"%" + flags + (length or b"") + letter
            text = ctypes.create_string_buffer(libc.snprintf(None, 0, specification, value) + 1)
            libc.snprintf(text, ctypes.c_size_t(len(text)), specification, value)
            return text.raw[:-1]

        output = _CONVERSION.sub(formatted, self.text(thread, template))
        libc.fwrite(output, 1, len(output), ctypes.c_void_p.in_dll(libc, "stdout"))
        return values.taken

    def failed_assertion(self, thread: Thread, arguments: list[int]) -> str:
        """Prints what a GPU prints, and returns the condition."""
        condition, file, function = (self.text(thread, arguments[n]) for n in (0, 1, 3))
        block = thread.block
        place = (block.x, block.y, block.z, thread.x, thread.y, thread.z)
        message = b"%s:%d: %s: " % (file, arguments[2], function)
        message += b"block: [%d,%d,%d], thread: [%d,%d,%d] " % place
        message += b"Assertion `%s` failed.\n" % condition
        libc.fputs(message, ctypes.c_void_p.in_dll(libc, "stderr"))
        return condition.decode(errors="replace")

    def validity(self, thread: Thread, address: int) -> bytes:
        """That of a local variable, from this address on. It is empty where there is none."""
        place = local_at(address) if self._is_checked else None
        if place is None:
            return b""
        local = thread.worker.local_variables[place.number]
        return system.read(self._view(thread, address)[0] + local.offset, local.size)

    def allocate(self, size: int) -> int:
        try:
            return self._memory.allocate("device", size).base
        except MemoryError:
            return 0

    def free(self, address: int) -> bool:
        found = self._memory.near(address)
        if found and found.base == address and found.freed is None:
            self._memory.free(found)
            return True
        return address == 0

    def text(self, thread: Thread, address: int) -> bytes:
        start, size = self._view(thread, address)
        libc.strnlen.restype = ctypes.c_size_t
        return system.read(start, libc.strnlen(ctypes.c_void_p(start), ctypes.c_size_t(size)))

    def _view(self, thread: Thread, address: int) -> tuple[int, int]:
        """Where the bytes at a device address are, and how many can be read."""
        if not self._is_checked:
            return address, (1 << 20) * bool(address)
        if place := local_at(address):
            start = place.start + place.offset
            return thread.stack + start, max(thread.worker.stack_size - start, 0) * (start >= 0)
        if address >> 32 == state.SHARED_TAG >> 32:
            region = thread.block.regions[(address ^ state.SHARED_TAG) >> state.SHARED_BITS]
        else:
            found = self._memory.near(address)
            region = found.region if found else self._memory.regions[0]
        offset = address - region.base
        return region.data + offset, region.size - offset if 0 <= offset < region.size else 0


class _Arguments:
    def __init__(self, view: tuple[int, int]) -> None:
        self._start, self._size = view
        self._position = 0
        self.taken: list[slice] = []

    def take(self, code: str) -> int:
        size = struct.calcsize(code)
        self._position = -(-self._position // size) * size + size
        self.taken.append(slice(self._position - size, self._position))
        if self._position > self._size:
            return 0
        value: int = system.get(self._start + self._position - size, code)[0]
        return value
