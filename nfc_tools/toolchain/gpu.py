"""Asking NVIDIA's driver what it would run kernels on."""

import ctypes
from functools import cache

# As `CUdevice_attribute` numbers the two parts of a compute capability.
_MAJOR, _MINOR = 75, 76


@cache
def gpu_arch() -> int:
    """That of the first visible GPU, as in 90 for sm_90. With no GPU or no driver, 0."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return 0
    driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, device)
    return 10 * major.value + minor.value
