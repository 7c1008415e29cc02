"""The CPU executor's speed: checked against Oclgrind, and unchecked against PoCL.

Usage: python benchmarks/executor.py [KERNEL...]

Needs Debian's `oclgrind` and `pocl-opencl-icd`. Each figure is the best of some launches, without
building or copying, and every tool may use all cores. Oclgrind gets smaller inputs, so rates are
compared. Every run's output is checked.
"""

import ctypes
import os
import sys
import time
from pathlib import Path

import numpy as np
from measure import NFC, run

CASES = Path(__file__).with_name("executor_cases")
# The size for Oclgrind, and for the others.
SIZES = {
    "matrix_product": (48, 384),
    "reduction": (1 << 14, 1 << 22),
    "elementwise": (1 << 16, 1 << 22),
    "histogram": (1 << 16, 1 << 22),
}
OCLGRIND = ["oclgrind", "--data-races", "--uninitialized"]


def input_for(name: str, size: int) -> np.ndarray:
    return (np.arange(size * size if name == "matrix_product" else size) * 7 % 251).astype("f4")


def expected_checksum(name: str, size: int) -> float:
    values = input_for(name, size).astype(float)
    if name == "matrix_product":
        return values.reshape(size, size).sum(0) @ values.reshape(size, size).sum(1)
    return size if name == "histogram" else values.sum() * (3 if name == "elementwise" else 1)


def run_opencl(name: str, size: int, launches: int) -> None:
    """Prints what kernels.cu prints. Under Oclgrind, its preloaded functions are the ones found."""
    ctypes.CDLL("libOpenCL.so.1", ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(None)

    def call(function: str, *arguments: object) -> int:
        entry = getattr(library, f"cl{function}")
        entry.restype = ctypes.c_void_p
        return entry(*(ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments)) or 0

    def words(*values: int) -> ctypes.Array:
        return (ctypes.c_size_t * len(values))(*values)

    platform, device, data = words(0), words(0), input_for(name, size)
    call("GetPlatformIDs", 1, platform, 0)
    call("GetDeviceIDs", platform[0], 0xFFFFFFFF, 1, device, 0)
    context = call("CreateContext", 0, 1, device, 0, 0, 0)
    queue = call("CreateCommandQueue", context, device[0], 0, 0)
    source = ctypes.c_char_p((CASES / "kernels.cl").read_bytes())
    program = call("CreateProgramWithSource", context, 1, ctypes.byref(source), 0, 0)
    call("BuildProgram", program, 1, device, 0, 0, 0)
    kernel = call("CreateKernel", program, name.encode(), 0)
    buffers = [call("CreateBuffer", context, 1, data.nbytes, 0, 0) for _ in range(3)]
    for index, buffer in enumerate(buffers):
        call("EnqueueWriteBuffer", queue, buffer, 1, 0, data.nbytes, data.ctypes.data, 0, 0, 0)
        call("SetKernelArg", kernel, index, 8, words(buffer))
    call("SetKernelArg", kernel, 3, 4, words(size))
    whole, block = ((size, size), (16, 16)) if name == "matrix_product" else ((size,), (256,))
    best, out = float("inf"), np.zeros_like(data)
    for _ in range(launches):
        call("EnqueueWriteBuffer", queue, buffers[2], 1, 0, out.nbytes, out.ctypes.data, 0, 0, 0)
        started = time.perf_counter()
        shape = (len(whole), 0, words(*whole), words(*block))
        call("EnqueueNDRangeKernel", queue, kernel, *shape, 0, 0, 0)
        call("Finish", queue)
        best = min(best, time.perf_counter() - started)
    call("EnqueueReadBuffer", queue, buffers[2], 1, 0, out.nbytes, out.ctypes.data, 0, 0, 0)
    print(best, (out.view("i4") if name == "histogram" else out).sum(dtype=float), 0, flush=True)
    os._exit(0)


def measure(command: list[str], name: str, size: int, launches: int) -> tuple[float, int]:
    """Millions of items (or multiply-adds) a second, and bytes of memory."""
    seconds, checksum, memory = run(*command, name, str(size), str(launches), statuses=(0,)).split()
    if not np.isclose(float(checksum), expected_checksum(name, size), rtol=1e-6):
        sys.exit(f"{' '.join(command)} gave a wrong result for {name}")
    return (size**3 if name == "matrix_product" else size) / float(seconds) / 1e6, int(memory)


def main(names: list[str]) -> None:
    opencl = [sys.executable, __file__, "--opencl"]
    nfc = [NFC, "run", str(CASES / "kernels.cu")]
    print("Millions of items a second (for the product, multiply-adds)")
    print(
        f"{'':16}{'Oclgrind':>9}{'checked':>9}{'ratio':>7}{'PoCL':>9}{'unchecked':>11}{'ratio':>7}"
    )
    for name in names:
        small, large = SIZES[name]
        oclgrind, _ = measure([*OCLGRIND, *opencl], name, small, 2)
        checked, _ = measure([*nfc, "--"], name, large, 6)
        pocl, _ = measure(opencl, name, large, 20)
        unchecked, _ = measure([*nfc, "--unchecked", "--"], name, large, 20)
        print(f"{name:16}{oclgrind:9.3f}{checked:9.1f}{checked / oclgrind:7.0f}", end="")
        print(f"{pocl:9.0f}{unchecked:11.0f}{unchecked / pocl:7.2f}", flush=True)
    size = 1 << 24
    _, memory = measure([*nfc, "--"], "elementwise", size, 1)
    print(f"A checked run's memory is {memory / (3 * 4 * size):.1f} times its data")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--opencl"]:
        run_opencl(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
    main(sys.argv[1:] or list(SIZES))
