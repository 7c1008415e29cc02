"""Allocating and freeing."""

import ctypes

from nfc_tools.executor import model
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.api.table import Queue, api, give
from nfc_tools.executor.runtime.device import Device
from nfc_tools.executor.runtime.memory import Kind
from nfc_tools.executor.runtime.objects import buffer_at
from nfc_tools.executor.runtime.status import Failure, Status

_PITCH = 512
_MEMORY_TYPES = {"pinned": 1, "registered": 1, "managed": 3}
_DEVICE_MEMORY = 2


def _allocate(device: Device, kind: Kind, pointer: int, size: int) -> None:
    give(pointer, "Q", 0)
    if size:
        try:
            made = device.memory.allocate(kind, size)
        except MemoryError:
            raise Failure(Status.OUT_OF_MEMORY) from None
        made.made = device.traces.take()
        give(pointer, "Q", made.base)


def _free(device: Device, address: int, *kinds: Kind, stream: Queue = None) -> None:
    if not address:
        return
    target = buffer_at(device.memory, address)
    if target and target.is_freed:
        notes = target.notes(device.traces)
        device.fault("use-after-free", f"{target.name} is freed a second time", notes=notes)
    elif target and target.allocation and target.offset == 0 and target.allocation.kind in kinds:
        trace, size = device.traces.take(), target.size
        if stream is None:
            device.overlaps.wait_for()
        else:
            with device.overlaps.work(stream, "cudaFreeAsync", trace) as order:
                device.overlaps.transfer(order, address, size, size, 1, writes=True)
        device.memory.free(target.allocation, trace)
        return
    else:
        what = target or "an address that lies in no device buffer"
        device.reject(f"this call frees {what}, which is not the start of a {kinds[0]} buffer")
    raise Failure(Status.INVALID_VALUE)


@api("cudaMalloc cudaMallocAsync cudaMallocFromPoolAsync")
def allocate(device: Device, pointer: int, size: int) -> None:
    _allocate(device, "device", pointer, size)


@api("cudaMallocManaged")
def allocate_managed(device: Device, pointer: int, size: int) -> None:
    _allocate(device, "managed", pointer, size)


@api("cudaMallocHost cudaHostAlloc")
def allocate_pinned(device: Device, pointer: int, size: int) -> None:
    _allocate(device, "pinned", pointer, size)


@api("cudaMallocPitch")
def allocate_pitched(device: Device, pointer: int, pitch: int, width: int, height: int) -> None:
    row = -(-width // _PITCH) * _PITCH
    give(pitch, "Q", row)
    _allocate(device, "device", pointer, row * height)


class Extent(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("width", "height", "depth"))


@api("cudaMalloc3D")
def allocate_volume(device: Device, pitched: int, extent: Extent) -> None:
    allocate_pitched(device, pitched, pitched + 8, extent.width, extent.height * extent.depth)
    give(pitched + 16, "2Q", extent.width, extent.height)


@api("cudaFree cudaFreeAsync")
def free(device: Device, address: int, stream: Queue = None) -> None:
    _free(device, address, "device", "managed", stream=stream)


@api("cudaFreeHost")
def free_pinned(device: Device, address: int) -> None:
    _free(device, address, "pinned")


@api("cudaHostRegister")
def register(device: Device, address: int, size: int) -> None:
    if device.memory.near(address) or device.memory.near(address + size - 1):
        raise Failure(Status.ALREADY_REGISTERED)
    device.memory.register(address, size).made = device.traces.take()


@api("cudaHostUnregister")
def unregister(device: Device, address: int) -> None:
    if not device.memory.near(address):
        raise Failure(Status.NOT_REGISTERED)
    _free(device, address, "registered")


@api("cudaHostGetDevicePointer")
def mapped_address(device: Device, pointer: int, address: int) -> None:
    found = device.memory.near(address)
    if found is None or found.kind not in ("pinned", "registered"):
        raise Failure(Status.INVALID_VALUE)
    give(pointer, "Q", address)


@api("cudaPointerGetAttributes")
def pointer_attributes(device: Device, attributes: int, address: int) -> None:
    found = device.memory.near(address)
    if found is None or not found.holds(address, 1):
        give(attributes, "2i2Q", 0, -2, 0, address)
        return
    kind = _MEMORY_TYPES.get(found.kind, _DEVICE_MEMORY)
    give(attributes, "2i2Q", kind, 0, address, 0 if kind == _DEVICE_MEMORY else address)


@api("cudaMemGetInfo")
def memory_left(device: Device, left: int, total: int) -> None:
    for address, size in ((left, model.MEMORY - device.memory.used), (total, model.MEMORY)):
        if address:
            system.put(address, "Q", size)


@api("cudaDeviceGetDefaultMemPool cudaDeviceGetMemPool cudaMemPoolCreate")
def memory_pool(device: Device, pool: int) -> None:
    give(pool, "Q", device.new_handle())
