"""The C library, and raw memory by address."""

import ctypes
import mmap
import struct
from typing import Any

libc: Any = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = libc.dlopen.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
libc.madvise.argtypes = libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
libc.dlerror.restype = ctypes.c_char_p

_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
_FAILED = 2**64 - 1
_HUGE_PAGE = 2 << 20


class Dim3(ctypes.Structure):
    _fields_ = (("x", ctypes.c_uint), ("y", ctypes.c_uint), ("z", ctypes.c_uint))

    def extents(self) -> tuple[int, int, int]:
        return self.x, self.y, self.z


def reserve(size: int, *, at: int = 0, is_usable: bool = True) -> int:
    """Zeros, which cost nothing until they are touched."""
    protection = mmap.PROT_READ | mmap.PROT_WRITE if is_usable else 0
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE | (_MAP_FIXED if at else 0)
    address: int = libc.mmap(at, max(size, 1), protection, flags, -1, 0)
    if address == _FAILED:
        raise MemoryError
    return address


def reserve_dense(size: int, *, at: int = 0) -> int:
    """For memory that will be touched throughout, where large pages save most of the faults."""
    address = reserve(size, at=at)
    if size >= 2 * _HUGE_PAGE:
        libc.madvise(address, size, mmap.MADV_HUGEPAGE)
    return address


def unreserve(address: int, size: int) -> None:
    libc.munmap(address, max(size, 1))


def read(address: int, size: int) -> bytes:
    return bytes((ctypes.c_char * size).from_address(address)) if size else b""


def write(address: int, content: bytes) -> None:
    ctypes.memmove(address, content, len(content))


def get(address: int, layout: str) -> tuple[Any, ...]:
    """Values in the notation of `struct`."""
    return struct.unpack(layout, read(address, struct.calcsize(layout)))


def word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def put(address: int, layout: str, *values: float | bytes) -> None:
    write(address, struct.pack(layout, *values))


def words(values: list[int]) -> "ctypes.Array[ctypes.c_uint64]":
    return (ctypes.c_uint64 * len(values))(*values)
