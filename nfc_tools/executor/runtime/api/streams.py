"""Streams and events. All work is done at once, in the order of the calls, as CUDA allows."""

import ctypes
import time

from nfc_tools.executor.runtime.api.table import Int, api, give
from nfc_tools.executor.runtime.device import Device, Event
from nfc_tools.executor.runtime.status import Failure, Status

_DISABLE_TIMING = 2
_PRIORITIES = (0, -5)


def _event(device: Device, handle: int) -> Event:
    if handle not in device.events:
        raise Failure(Status.INVALID_HANDLE)
    return device.events[handle]


@api("cudaStreamCreateWithPriority")
def create_with_priority(device: Device, stream: int, flags: Int, priority: Int) -> None:
    handle = device.new_handle()
    give(stream, "Q", handle)
    priority = max(min(priority, _PRIORITIES[0]), _PRIORITIES[1])
    device.timeline.streams[handle] = device.timeline.new_stream(flags, priority)


@api("cudaStreamCreateWithFlags")
def create_with_flags(device: Device, stream: int, flags: Int) -> None:
    create_with_priority(device, stream, flags, 0)


@api("cudaStreamCreate")
def create(device: Device, stream: int) -> None:
    create_with_priority(device, stream, 0, 0)


@api("cudaStreamDestroy")
def destroy(device: Device, stream: int) -> None:
    if device.timeline.streams.pop(stream, None) is None:
        raise Failure(Status.INVALID_HANDLE)


@api("cudaStreamSynchronize cudaStreamQuery")
def synchronize(device: Device, stream: int) -> None:
    device.overlaps.wait_for_stream(stream)


@api("cudaStreamSetAttribute cudaStreamAttachMemAsync")
def tune(device: Device, stream: int) -> None:
    device.timeline.stream(stream)


@api("cudaStreamGetFlags")
def get_flags(device: Device, stream: int, flags: int) -> None:
    give(flags, "I", device.timeline.stream(stream).flags)


@api("cudaStreamGetId")
def get_id(device: Device, stream: int, identifier: int) -> None:
    give(identifier, "Q", device.timeline.stream(stream).number)


@api("cudaStreamGetPriority")
def get_priority(device: Device, stream: int, priority: int) -> None:
    give(priority, "i", device.timeline.stream(stream).priority)


@api("cudaDeviceGetStreamPriorityRange")
def priority_range(device: Device, least: int, greatest: int) -> None:
    for address, priority in zip((least, greatest), _PRIORITIES, strict=True):
        if address:
            give(address, "i", priority)


@api("cudaStreamIsCapturing cudaStreamGetCaptureInfo cudaStreamGetDevice")
def never_capturing(device: Device, stream: int, answer: int) -> None:
    device.timeline.stream(stream)
    give(answer, "i", 0)


@api("cudaStreamWaitEvent")
def wait_for_event(device: Device, stream: int, event: int) -> None:
    device.timeline.reach(device.timeline.stream(stream), _event(device, event).known)


@api("cudaLaunchHostFunc")
def call_host_function(device: Device, stream: int, function: int, data: int) -> None:
    """The function may tell any host thread that the stream has come so far."""
    synchronize(device, stream)
    ctypes.CFUNCTYPE(None, ctypes.c_uint64)(function)(data)


@api("cudaStreamAddCallback")
def add_callback(device: Device, stream: int, function: int, data: int) -> None:
    synchronize(device, stream)
    ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 3)(function)(stream, 0, data)


@api("cudaEventCreateWithFlags")
def create_event_with_flags(device: Device, event: int, flags: Int) -> None:
    handle = device.new_handle()
    give(event, "Q", handle)
    device.events[handle] = Event(flags)


@api("cudaEventCreate")
def create_event(device: Device, event: int) -> None:
    create_event_with_flags(device, event, 0)


@api("cudaEventDestroy")
def destroy_event(device: Device, event: int) -> None:
    _event(device, event)
    del device.events[event]


@api("cudaEventRecord cudaEventRecordWithFlags")
def record(device: Device, event: int, stream: int) -> None:
    found = _event(device, event)
    found.known = device.timeline.reach(device.timeline.stream(stream))
    found.moment = time.perf_counter()


@api("cudaEventSynchronize cudaEventQuery")
def synchronize_event(device: Device, event: int) -> None:
    device.overlaps.wait_for(_event(device, event).known)


@api("cudaEventElapsedTime")
def elapsed(device: Device, milliseconds: int, start: int, end: int) -> None:
    first, last = _event(device, start), _event(device, end)
    if first.moment is None or last.moment is None or (first.flags | last.flags) & _DISABLE_TIMING:
        raise Failure(Status.INVALID_HANDLE)
    # Success says that both have happened.
    device.overlaps.wait_for(first.known)
    device.overlaps.wait_for(last.known)
    give(milliseconds, "f", 1000 * (last.moment - first.moment))
