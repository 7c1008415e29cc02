"""Registering device code, launching it, and asking about it."""

import ctypes
import os

from nfc_tools.executor import model
from nfc_tools.executor.messages import Lines, Shape
from nfc_tools.executor.runtime import system
from nfc_tools.executor.runtime.api.table import Int, api, give
from nfc_tools.executor.runtime.device import Device
from nfc_tools.executor.runtime.modules import Kernel, Module, ptx_in
from nfc_tools.executor.runtime.status import Failure, Status
from nfc_tools.executor.runtime.system import Dim3

_MAX_DYNAMIC_SHARED = 8
# A `cudaLaunchAttribute` is a 4-byte id, padding, and 64 bytes of value.
_ATTRIBUTE_SIZE = 72
_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4


def _name(address: int) -> str:
    return os.fsdecode(ctypes.string_at(address))


def _kernel(device: Device, function: int) -> Kernel:
    if function not in device.kernels:
        raise Failure(Status.INVALID_FUNCTION)
    return device.kernels[function]


def _launch(
    device: Device, stub: int, shape: Shape, arguments: int, stream: int, is_cooperative: bool
) -> None:
    kernel = _kernel(device, stub)
    try:
        device.timeline.stream(stream)
    except Failure:
        device.reject_launch(f"{kernel.name} is launched on a stream that does not exist")
        raise
    else:
        device.launch(kernel, shape, arguments, stream, is_cooperative)
    finally:
        device.thread.launch_trace = ()


@api("__cudaRegisterFatBinary", survives_errors=True)
def register_module(device: Device, wrapper: int) -> int:
    module = device.modules[wrapper] = Module(ptx_in(wrapper), device.image, device.memory)
    if device.options.counts_lines:
        device.channel.send(Lines(module.by_file(module.all_lines()), False))
    return wrapper


@api("__cudaRegisterLinkedBinary", survives_errors=True)
def register_relocatable(device: Device, register_contents: int, wrapper: int) -> None:
    """With -rdc, all the device code of a library is one module."""
    own = device.modules[register_module(device, wrapper)]
    device.modules[wrapper] = whole = device.linked.setdefault(device.image.key, own)
    if whole is not own:
        whole.add(ptx_in(wrapper))
    ctypes.CFUNCTYPE(None, ctypes.c_uint64)(register_contents)(wrapper)


@api("__cudaRegisterFunction", survives_errors=True)
def register_kernel(device: Device, module: int, stub: int, name: int) -> None:
    device.kernels[stub] = Kernel(device.modules[module], _name(name))


@api("__cudaRegisterVar", survives_errors=True)
def register_variable(
    device: Device, module: int, shadow: int, _: int, name: int, is_extern: Int, size: int
) -> None:
    device.symbols[shadow] = (device.modules[module], _name(name), size)


@api("__cudaRegisterManagedVar", survives_errors=True)
def register_managed(
    device: Device, module: int, pointer: int, _: int, name: int, is_extern: Int, size: int
) -> None:
    address = device.modules[module].variable(_name(name), size).base
    system.put(pointer, "Q", address)
    register_variable(device, module, address, 0, name, is_extern, size)


@api("__cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary __cudaInitModule", survives_errors=True)
def already_done(device: Device) -> int:
    return 1


@api("__cudaPushCallConfiguration", survives_errors=True)
def push_configuration(device: Device, grid: Dim3, block: Dim3, shared: int, stream: int) -> None:
    device.thread.configurations.append((Shape(grid.extents(), block.extents(), shared), stream))
    device.thread.launch_trace = device.traces.take()


@api("__cudaPopCallConfiguration", survives_errors=True)
def pop_configuration(device: Device, grid: int, block: int, shared: int, stream: int) -> None:
    if not device.thread.configurations:
        raise Failure(Status.MISSING_CONFIGURATION)
    shape, chosen = device.thread.configurations.pop()
    give(grid, "3I", *shape.grid)
    give(block, "3I", *shape.block)
    give(shared, "Q", shape.shared)
    give(stream, "Q", chosen)


@api("__cudaGetKernel cudaGetKernel cudaGetFuncBySymbol", survives_errors=True)
def kernel_handle(device: Device, handle: int, stub: int) -> None:
    give(handle, "Q", stub)


@api("__cudaLaunchKernel cudaLaunchKernel")
def launch(
    device: Device, stub: int, grid: Dim3, block: Dim3, arguments: int, shared: int, stream: int
) -> None:
    shape = Shape(grid.extents(), block.extents(), shared)
    _launch(device, stub, shape, arguments, stream, is_cooperative=False)


@api("cudaLaunchCooperativeKernel")
def launch_cooperatively(
    device: Device, stub: int, grid: Dim3, block: Dim3, arguments: int, shared: int, stream: int
) -> None:
    shape = Shape(grid.extents(), block.extents(), shared)
    _launch(device, stub, shape, arguments, stream, is_cooperative=True)


@api("cudaLaunchKernelExC")
def launch_with_attributes(device: Device, configuration: int, stub: int, arguments: int) -> None:
    *extents, shared, stream, first, count = system.get(configuration, "6I3QI")
    listed = (system.get(first + index * _ATTRIBUTE_SIZE, "I4x3I") for index in range(count))
    attributes = {identifier: values for identifier, *values in listed}
    if max(attributes.get(_CLUSTER_DIMENSION, [1])) > 1:
        device.refuse("clusters of blocks")
    shape = Shape(tuple(extents[:3]), tuple(extents[3:]), shared)
    is_cooperative = bool(attributes.get(_COOPERATIVE, [0])[0])
    _launch(device, stub, shape, arguments, stream, is_cooperative)


@api("cudaFuncSetAttribute")
def set_attribute(device: Device, stub: int, attribute: Int, value: Int) -> None:
    kernel = _kernel(device, stub)
    if attribute == _MAX_DYNAMIC_SHARED:
        room = model.SHARED_OPT_IN[device.image.arch] - device.limits.static_shared(kernel)
        if not 0 <= value <= room:
            raise Failure(Status.INVALID_VALUE)
        kernel.dynamic_shared_limit = value


@api("cudaFuncGetAttributes")
def get_attributes(device: Device, attributes: int, stub: int) -> None:
    kernel, arch = _kernel(device, stub), device.image.arch
    sizes = (device.limits.static_shared(kernel), 0, 0)
    figures = (device.limits.threads(kernel), device.limits.registers(kernel), arch, arch, 0)
    # The fields after the carve-out, -1, concern clusters.
    give(attributes, "3Q7i24x", *sizes, *figures, device.limits.dynamic_shared(kernel), -1)


@api(
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor "
    "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags"
)
def occupancy(device: Device, blocks: int, stub: int, threads: Int, dynamic: int) -> None:
    give(blocks, "i", device.limits.resident_blocks(_kernel(device, stub), threads, dynamic))


@api("cudaOccupancyAvailableDynamicSMemPerBlock")
def shared_available(device: Device, size: int, stub: int, blocks: Int) -> None:
    kernel = _kernel(device, stub)
    share = (model.SHARED_OPT_IN[device.image.arch] + 1024) // max(blocks, 1) - 1024
    room = min(share - device.limits.static_shared(kernel), device.limits.dynamic_shared(kernel))
    give(size, "Q", max(room, 0))
