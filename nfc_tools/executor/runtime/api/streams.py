"""Streams and events. All work is done at once, in the order of the calls, as CUDA allows."""

import ctypes
import time

from nfc_tools.executor.runtime.api.table import Int, api, give
from nfc_tools.executor.runtime.device import Device
from nfc_tools.executor.runtime.status import Failure, Status

# The null stream, cudaStreamLegacy and cudaStreamPerThread.
_DEFAULT_STREAMS = (0, 1, 2)
_DISABLE_TIMING = 2
_PRIORITIES = (0, -5)


def require_stream(device: Device, stream: int) -> None:
    if stream not in device.streams and stream not in _DEFAULT_STREAMS:
        raise Failure(Status.INVALID_HANDLE)


def _require_event(device: Device, event: int) -> None:
    if event not in device.events:
        raise Failure(Status.INVALID_HANDLE)


@api("cudaStreamCreateWithPriority")
def create_with_priority(device: Device, stream: int, flags: Int, priority: Int) -> None:
    handle = device.new_handle()
    give(stream, "Q", handle)
    device.streams[handle] = (flags, max(min(priority, _PRIORITIES[0]), _PRIORITIES[1]))


@api("cudaStreamCreateWithFlags")
def create_with_flags(device: Device, stream: int, flags: Int) -> None:
    create_with_priority(device, stream, flags, 0)


@api("cudaStreamCreate")
def create(device: Device, stream: int) -> None:
    create_with_priority(device, stream, 0, 0)


@api("cudaStreamDestroy")
def destroy(device: Device, stream: int) -> None:
    if device.streams.pop(stream, None) is None:
        raise Failure(Status.INVALID_HANDLE)


@api("cudaStreamSynchronize cudaStreamQuery cudaStreamSetAttribute cudaStreamAttachMemAsync")
def synchronize(device: Device, stream: int) -> None:
    require_stream(device, stream)


@api("cudaStreamGetFlags")
def get_flags(device: Device, stream: int, flags: int) -> None:
    require_stream(device, stream)
    give(flags, "I", device.streams.get(stream, (0, 0))[0])


@api("cudaStreamGetPriority")
def get_priority(device: Device, stream: int, priority: int) -> None:
    require_stream(device, stream)
    give(priority, "i", device.streams.get(stream, (0, 0))[1])


@api("cudaDeviceGetStreamPriorityRange")
def priority_range(device: Device, least: int, greatest: int) -> None:
    for address, priority in zip((least, greatest), _PRIORITIES, strict=True):
        if address:
            give(address, "i", priority)


@api("cudaStreamIsCapturing cudaStreamGetCaptureInfo cudaStreamGetDevice")
def never_capturing(device: Device, stream: int, answer: int) -> None:
    require_stream(device, stream)
    give(answer, "i", 0)


@api("cudaStreamWaitEvent")
def wait_for_event(device: Device, stream: int, event: int) -> None:
    require_stream(device, stream)
    _require_event(device, event)


@api("cudaLaunchHostFunc")
def call_host_function(device: Device, stream: int, function: int, data: int) -> None:
    require_stream(device, stream)
    ctypes.CFUNCTYPE(None, ctypes.c_uint64)(function)(data)


@api("cudaStreamAddCallback")
def add_callback(device: Device, stream: int, function: int, data: int) -> None:
    require_stream(device, stream)
    ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 3)(function)(stream, 0, data)


@api("cudaEventCreateWithFlags")
def create_event_with_flags(device: Device, event: int, flags: Int) -> None:
    handle = device.new_handle()
    give(event, "Q", handle)
    device.events[handle] = (flags, None)


@api("cudaEventCreate")
def create_event(device: Device, event: int) -> None:
    create_event_with_flags(device, event, 0)


@api("cudaEventDestroy")
def destroy_event(device: Device, event: int) -> None:
    _require_event(device, event)
    del device.events[event]


@api("cudaEventRecord cudaEventRecordWithFlags")
def record(device: Device, event: int, stream: int) -> None:
    wait_for_event(device, stream, event)
    device.events[event] = (device.events[event][0], time.perf_counter())


@api("cudaEventSynchronize cudaEventQuery")
def synchronize_event(device: Device, event: int) -> None:
    _require_event(device, event)


@api("cudaEventElapsedTime")
def elapsed(device: Device, milliseconds: int, start: int, end: int) -> None:
    times = []
    for event in (start, end):
        flags, moment = device.events.get(event, (0, None))
        if moment is None or flags & _DISABLE_TIMING:
            raise Failure(Status.INVALID_HANDLE)
        times.append(moment)
    give(milliseconds, "f", 1000 * (times[1] - times[0]))
