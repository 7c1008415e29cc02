"""The two places where a test's buffers can live and its kernels run."""

import ctypes
from typing import TYPE_CHECKING, Any

from nfc_tools.executor.messages import Buffer, Shape
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.system import Dim3
from nfc_tools.executor.runtime.traces import Loaded

if TYPE_CHECKING:
    from nfc_tools.executor.runtime.device import Device

_COPY_BY_ADDRESS = 4
_ALIGNMENT = 256


class Runtime:
    """Whichever CUDA runtime the library was linked with, through its public functions."""

    def __init__(self, library: Loaded) -> None:
        self._library = library

    def _call(self, name: str, *arguments: Any) -> int:
        values = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
        prototype = ctypes.CFUNCTYPE(ctypes.c_uint64, *map(type, values))
        return int(prototype(self._library.base + self._library.image.functions[name])(*values))

    def allocate(self, buffer: Buffer) -> int:
        pointer = system.words([0])
        self._call("cudaMalloc", ctypes.addressof(pointer), len(buffer.content) + 16)
        return int(pointer[0]) + buffer.misalignment

    def write(self, address: int, content: bytes) -> None:
        self._call("cudaMemcpy", address, ctypes.c_char_p(content), len(content), _COPY_BY_ADDRESS)

    def read(self, address: int, size: int) -> bytes:
        room = ctypes.create_string_buffer(size)
        self._call("cudaMemcpy", ctypes.addressof(room), address, size, _COPY_BY_ADDRESS)
        return room.raw

    def free(self, address: int) -> None:
        self._call("cudaFree", address // _ALIGNMENT * _ALIGNMENT)

    def launch(self, stub: int, shape: Shape, arguments: int) -> None:
        grid, block = Dim3(*shape.grid), Dim3(*shape.block)
        self._call("cudaLaunchKernel", stub, grid, block, arguments, shape.shared, 0)

    def finish(self) -> int:
        if "cudaGetLastError" not in self._library.image.functions:
            return 0
        waited, left = self._call("cudaDeviceSynchronize"), self._call("cudaGetLastError")
        return waited % 2**32 or left % 2**32

    def error_name(self, code: int) -> str:
        if "cudaGetErrorName" not in self._library.image.functions:
            return f"error {code}"
        return ctypes.string_at(self._call("cudaGetErrorName", code)).decode()


class Executor(Runtime):
    """Its buffers have exact bounds and names, and a kernel's failure ends with the call."""

    def __init__(self, library: Loaded, device: "Device") -> None:
        super().__init__(library)
        self._device = device
        device.image = library.image

    def allocate(self, buffer: Buffer) -> int:
        size, lead = len(buffer.content), buffer.misalignment
        memory = self._device.memory
        return memory.allocate("device", size, name=buffer.name, lead=lead, is_set=True).base

    def read(self, address: int, size: int) -> bytes:
        found = self._device.memory.near(address)
        return super().read(address, size) if found and found.freed is None else bytes(size)

    def free(self, address: int) -> None:
        found = self._device.memory.near(address)
        if found and found.freed is None:
            self._device.memory.free(found)

    def finish(self) -> int:
        error = super().finish()
        self._device.sticky_error = self._device.thread.last_error = 0
        return error
