"""Copying and setting memory. A copy carries along which bytes are undefined."""

import ctypes
from typing import NamedTuple

from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.api.allocation import Extent
from nfc_tools.executor.runtime.api.table import Int, Queue, api, give
from nfc_tools.executor.runtime.device import Device
from nfc_tools.executor.runtime.memory import Allocation
from nfc_tools.executor.runtime.objects import buffer_at
from nfc_tools.executor.runtime.status import Failure, Status

_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE, _DEFAULT = 1, 2, 3, 4
_PIECE = 1 << 16


class Pitched(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("start", "pitch", "width", "rows"))


class _Span(NamedTuple):
    data: int
    # Null if every byte counts as set.
    validity: int = 0

    def moved(self, distance: int) -> "_Span":
        return _Span(self.data + distance, self.validity and self.validity + distance)


def _span(device: Device, address: int, size: int, verb: str, must_be_device: bool) -> _Span:
    target = buffer_at(device.memory, address)
    if target is None or target.allocation is None:
        if not address:
            device.reject(f"this call {verb} through a null pointer")
        if must_be_device:
            device.reject(f"this call {verb} host memory where it expects the device's")
        return _Span(address)
    found = target.allocation
    if not found.holds(address, size):
        rule, reason = "out-of-bounds", f"has {found.size:,} bytes"
        if target.is_freed:
            rule, reason = "use-after-free", "has been freed"
        message = f"this call {verb} {size:,} bytes from {target}, which {reason}"
        device.fault(rule, message, notes=target.notes(device.traces))
        raise Failure(Status.INVALID_VALUE)
    return _Span(found.region.data, found.region.validity).moved(target.offset)


def _is_unset(span: _Span, size: int) -> bool:
    """All of it. Copying a buffer that is filled in part is common, and harmless."""
    pieces = (
        system.read(span.validity + at, min(size - at, _PIECE)) for at in range(0, size, _PIECE)
    )
    return bool(span.validity) and not any(piece.strip(b"\0") for piece in pieces)


def _drop_validity(device: Device, address: int, size: int) -> None:
    """A buffer that has been set whole needs no marks, which saves their memory."""
    found = device.memory.near(address)
    if found and found.holds(address, size) and found.size == size:
        found.region.validity = 0


@api("cudaMemcpy2D cudaMemcpy2DAsync")
def copy_rows(
    device: Device,
    target: int,
    target_pitch: int,
    source: int,
    source_pitch: int,
    width: int,
    height: int,
    kind: Int,
    stream: Queue = None,
) -> None:
    device.timeline.stream(stream or 0)
    if not 0 <= kind <= _DEFAULT:
        raise Failure(Status.INVALID_COPY_DIRECTION)
    if width > min(target_pitch, source_pitch):
        raise Failure(Status.INVALID_PITCH)
    if not width or not height:
        return
    from_device = kind in (_DEVICE_TO_HOST, _DEVICE_TO_DEVICE)
    to_device = kind in (_HOST_TO_DEVICE, _DEVICE_TO_DEVICE)
    read = _span(device, source, source_pitch * (height - 1) + width, "reads", from_device)
    if not read.validity and height == 1:
        _drop_validity(device, target, width)
    written = _span(device, target, target_pitch * (height - 1) + width, "writes", to_device)
    if not device.memory.is_on_device(target) and _is_unset(read, width):
        found = buffer_at(device.memory, source)
        message = f"this call copies {width:,} bytes from {found}, and none of them was ever set"
        device.warn("uninitialized-read", message, found.notes(device.traces) if found else ())
    with device.overlaps.work(stream or 0, "a copy", device.traces.take()) as order:
        device.overlaps.transfer(order, source, width, source_pitch, height, writes=False)
        device.overlaps.transfer(order, target, width, target_pitch, height, writes=True)
        for row in range(height):
            into, out_of = written.moved(row * target_pitch), read.moved(row * source_pitch)
            ctypes.memmove(into.data, out_of.data, width)
            if into.validity and out_of.validity:
                ctypes.memmove(into.validity, out_of.validity, width)
            elif into.validity:
                ctypes.memset(into.validity, 255, width)
    # A copy into pageable memory is over when it returns, whatever its name.
    if stream is None or device.memory.near(target) is None:
        device.overlaps.wait_for_stream(stream or 0)


@api("cudaMemcpy3D cudaMemcpy3DAsync")
def copy_volume(device: Device, parameters: int, stream: Queue = None) -> None:
    source, target = system.get(parameters, "8Q"), system.get(parameters + 64, "8Q")
    width, height, depth, kind = system.get(parameters + 128, "3Qi")

    def plane(side: tuple[int, ...], index: int) -> tuple[int, int]:
        _array, x, y, z, start, pitch, _width, rows = side
        return start + ((z + index) * rows + y) * pitch + x, pitch

    for index in range(depth):
        copy_rows(device, *plane(target, index), *plane(source, index), width, height, kind, stream)


@api("cudaMemcpy cudaMemcpyAsync")
def copy(
    device: Device, target: int, source: int, size: int, kind: Int, stream: Queue = None
) -> None:
    copy_rows(device, target, size, source, size, size, 1, kind, stream)


@api("cudaMemcpyPeer cudaMemcpyPeerAsync")
def copy_between_devices(
    device: Device, target: int, _: Int, source: int, __: Int, size: int, stream: Queue = None
) -> None:
    copy(device, target, source, size, _DEVICE_TO_DEVICE, stream)


@api("cudaMemset2D cudaMemset2DAsync")
def set_rows(
    device: Device,
    target: int,
    pitch: int,
    byte: Int,
    width: int,
    height: int,
    stream: Queue = None,
) -> None:
    device.timeline.stream(stream or 0)
    if not width or not height:
        return
    if height == 1:
        _drop_validity(device, target, width)
    written = _span(device, target, pitch * (height - 1) + width, "writes", must_be_device=True)
    with device.overlaps.work(stream or 0, "a memset", device.traces.take()) as order:
        device.overlaps.transfer(order, target, width, pitch, height, writes=True)
        for row in (written.moved(index * pitch) for index in range(height)):
            ctypes.memset(row.data, byte, width)
            if row.validity:
                ctypes.memset(row.validity, 255, width)
    # cudaMemset makes the host wait only for memory that the host can see.
    if stream is None and not device.memory.is_on_device(target):
        device.overlaps.wait_for_stream(0)


@api("cudaMemset cudaMemsetAsync")
def set_bytes(device: Device, target: int, byte: Int, size: int, stream: Queue = None) -> None:
    set_rows(device, target, size, byte, size, 1, stream)


@api("cudaMemset3D cudaMemset3DAsync")
def set_volume(
    device: Device, volume: Pitched, byte: Int, extent: Extent, stream: Queue = None
) -> None:
    for index in range(extent.depth):
        start = volume.start + index * volume.rows * volume.pitch
        set_rows(device, start, volume.pitch, byte, extent.width, extent.height, stream)


def _symbol(device: Device, shadow: int) -> Allocation:
    if shadow not in device.symbols:
        raise Failure(Status.INVALID_SYMBOL)
    module, name, size = device.symbols[shadow]
    return module.variable(name, size)


@api("cudaMemcpyToSymbol cudaMemcpyToSymbolAsync")
def copy_to_symbol(
    device: Device,
    symbol: int,
    source: int,
    size: int,
    offset: int,
    kind: Int,
    stream: Queue = None,
) -> None:
    copy(device, _symbol(device, symbol).base + offset, source, size, kind, stream)


@api("cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync")
def copy_from_symbol(
    device: Device,
    target: int,
    symbol: int,
    size: int,
    offset: int,
    kind: Int,
    stream: Queue = None,
) -> None:
    copy(device, target, _symbol(device, symbol).base + offset, size, kind, stream)


@api("cudaGetSymbolAddress")
def symbol_address(device: Device, pointer: int, symbol: int) -> None:
    give(pointer, "Q", _symbol(device, symbol).base)


@api("cudaGetSymbolSize")
def symbol_size(device: Device, size: int, symbol: int) -> None:
    give(size, "Q", _symbol(device, symbol).size)
