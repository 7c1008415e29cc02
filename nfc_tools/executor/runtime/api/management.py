"""The device's properties, its errors, and calls that have no effect on results."""

import ctypes
from functools import cache
from typing import Any

from nfc_tools.executor import model
from nfc_tools.executor.messages import AssertionSeen
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.api.table import Int, api, give
from nfc_tools.executor.runtime.device import Device
from nfc_tools.executor.runtime.status import Failure, Status

_LAST_ATTRIBUTE = 160


def _require_device(number: int) -> None:
    if number != 0:
        raise Failure(Status.INVALID_DEVICE)


@api("cudaGetDeviceCount", survives_errors=True)
def device_count(device: Device, count: int) -> None:
    give(count, "i", 1)


@api(
    "cudaGetDevice cudaChooseDevice cudaGetDeviceFlags cudaDeviceCanAccessPeer "
    "cudaDeviceGetCacheConfig",
    survives_errors=True,
)
def answer_zero(device: Device, answer: int) -> None:
    give(answer, "i", 0)


@api("cudaSetDevice cudaInitDevice")
def set_device(device: Device, number: Int) -> None:
    _require_device(number)


@api("cudaGetDeviceProperties")
def get_properties(device: Device, properties: int, number: Int) -> None:
    _require_device(number)
    fields = device.image.toolkit.property_fields
    give(properties, f"{fields[''][1]}x")
    system.write(properties, model.NAME.encode())
    for name, (_, value) in model.properties(device.image.arch).items():
        offset, size = fields.get(name, (0, 0))
        system.write(properties + offset, value.to_bytes(8, "little")[:size])


@api("cudaDeviceGetAttribute")
def get_attribute(device: Device, answer: int, attribute: Int, number: Int) -> None:
    """Those that are not listed are features that this device lacks."""
    _require_device(number)
    if not 0 < attribute <= _LAST_ATTRIBUTE:
        raise Failure(Status.INVALID_VALUE)
    give(answer, "i", dict(model.properties(device.image.arch).values()).get(attribute, 0))


@api("cudaRuntimeGetVersion cudaDriverGetVersion", survives_errors=True)
def version(device: Device, answer: int) -> None:
    give(answer, "i", device.image.toolkit.version)


@api("cudaDeviceGetPCIBusId")
def bus_id(device: Device, text: int, length: Int, number: Int) -> None:
    _require_device(number)
    give(text, f"{max(length - 1, 0)}sx", b"0000:00:00.0")


@api("cudaDeviceSetLimit")
def set_limit(device: Device, limit: Int, value: int) -> None:
    device.capacities[limit] = value


@api("cudaDeviceGetLimit")
def get_limit(device: Device, value: int, limit: Int) -> None:
    give(value, "Q", device.capacities.get(limit, 0))


@api("cudaDeviceReset", survives_errors=True)
def reset(device: Device) -> None:
    device.overlaps.wait_for()
    trace = device.traces.take()
    for allocation in device.memory.live():
        if allocation.made or allocation.kind == "variable":
            device.memory.free(allocation, trace)
    device.timeline.streams.clear()
    device.events.clear()
    device.sticky_error = device.thread.last_error = 0


@api("cudaDeviceSynchronize cudaThreadSynchronize")
def synchronize(device: Device) -> None:
    device.overlaps.wait_for()


@api(
    "cudaSetDeviceFlags cudaDeviceSetCacheConfig "
    "cudaDeviceSetSharedMemConfig cudaFuncSetCacheConfig cudaFuncSetSharedMemConfig "
    "cudaProfilerStart cudaProfilerStop cudaMemPrefetchAsync cudaMemAdvise "
    "cudaMemPoolSetAccess cudaDeviceSetMemPool cudaSetValidDevices cudaStreamCopyAttributes "
    "cudaThreadExchangeStreamCaptureMode "
    "cudaMemPoolSetAttribute cudaMemPoolTrimTo cudaMemPoolDestroy cudaCtxResetPersistingL2Cache "
    "cublasDestroy cublasLtDestroy cublasSetStream cublasSetMathMode cublasSetWorkspace "
    "cublasSetPointerMode cublasSetAtomicsMode"
)
def nothing_to_do(device: Device) -> None:
    """These tune hardware that is not there."""


@api("cublasCreate cublasLtCreate")
def create_handle(device: Device, handle: int) -> None:
    """Programs make one at start-up even where only their own kernels are of interest."""
    give(handle, "Q", device.new_handle())


@api("cudaPeekAtLastError")
def peek_at_error(device: Device) -> int:
    return device.thread.last_error


@api("cudaGetLastError")
def take_error(device: Device) -> int:
    error, device.thread.last_error = device.thread.last_error, 0
    return error


@api("cudaGetErrorName", survives_errors=True)
def error_name(device: Device, error: Int) -> int:
    return _described(device, "cudaGetErrorName", error)


@api("cudaGetErrorString", survives_errors=True)
def error_text(device: Device, error: Int) -> int:
    return _described(device, "cudaGetErrorString", error)


def _described(device: Device, function: str, error: int) -> int:
    if error == device.sticky_error == Status.ASSERT:
        device.channel.send(AssertionSeen())
    return int(getattr(_real_runtime(device.image.toolkit.runtime), function)(error))


@cache
def _real_runtime(path: str) -> Any:
    """The toolkit's own library, whose texts need no GPU."""
    library = ctypes.CDLL(path)
    library.cudaGetErrorName.restype = library.cudaGetErrorString.restype = ctypes.c_uint64
    return library
