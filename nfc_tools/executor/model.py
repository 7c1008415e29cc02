"""The device that programs are told they run on. Its limits are those of real GPUs."""

import math

NAME = "nfc CPU executor"
DEFAULT_ARCH = 80
# For each compute capability, the most shared memory that a block can ask for.
SHARED_OPT_IN = {
    75: 64 << 10,
    80: 163 << 10,
    86: 99 << 10,
    87: 163 << 10,
    89: 99 << 10,
    90: 227 << 10,
}
SHARED_BY_DEFAULT = 48 << 10
# Few, so that grids which are sized to fill the device stay small.
MULTIPROCESSORS = 8
THREADS_PER_MULTIPROCESSOR = 2048
BLOCKS_PER_MULTIPROCESSOR = 32
THREADS_PER_BLOCK = 1024
BLOCK_LIMITS = (1024, 1024, 64)
GRID_LIMITS = (2**31 - 1, 65535, 65535)
MEMORY = 16 << 30
REGISTERS = 64 << 10
MOST_REGISTERS = 255
# What a kernel is said to take where its registers have not been counted.
USUAL_REGISTERS = 32


def properties(arch: int) -> dict[str, tuple[int, int]]:
    """Fields of `cudaDeviceProp`, each with its `cudaDeviceAttr` (or 0) and its value."""
    return {
        "maxThreadsPerBlock": (1, THREADS_PER_BLOCK),
        **{f"maxThreadsDim[{n}]": (2 + n, limit) for n, limit in enumerate(BLOCK_LIMITS)},
        **{f"maxGridSize[{n}]": (5 + n, limit) for n, limit in enumerate(GRID_LIMITS)},
        "sharedMemPerBlock": (8, SHARED_BY_DEFAULT),
        "totalConstMem": (9, 64 << 10),
        "warpSize": (10, 32),
        "memPitch": (11, 2**31 - 1),
        "regsPerBlock": (12, REGISTERS),
        "clockRate": (13, 1_000_000),
        "textureAlignment": (14, 512),
        "deviceOverlap": (15, 1),
        "multiProcessorCount": (16, MULTIPROCESSORS),
        "canMapHostMemory": (19, 1),
        "concurrentKernels": (31, 1),
        "memoryClockRate": (36, 1_000_000),
        "memoryBusWidth": (37, 256),
        "l2CacheSize": (38, 4 << 20),
        "maxThreadsPerMultiProcessor": (39, THREADS_PER_MULTIPROCESSOR),
        "asyncEngineCount": (40, 2),
        "unifiedAddressing": (41, 1),
        "texturePitchAlignment": (51, 32),
        "major": (75, arch // 10),
        "minor": (76, arch % 10),
        "streamPrioritiesSupported": (78, 1),
        "sharedMemPerMultiprocessor": (81, SHARED_OPT_IN[arch] + 1024),
        "regsPerMultiprocessor": (82, REGISTERS),
        "managedMemory": (83, 1),
        "concurrentManagedAccess": (89, 1),
        "canUseHostPointerForRegisteredMem": (91, 1),
        "cooperativeLaunch": (95, 1),
        "sharedMemPerBlockOptin": (97, SHARED_OPT_IN[arch]),
        "hostRegisterSupported": (99, 1),
        "maxBlocksPerMultiProcessor": (106, BLOCKS_PER_MULTIPROCESSOR),
        "memoryPoolsSupported": (115, 1),
        "totalGlobalMem": (0, MEMORY),
    }


def threads_with(registers: int) -> int:
    """How many a multiprocessor holds. Each quarter of it hands out registers by eights."""
    warps = REGISTERS // 4 // (32 * 8 * math.ceil(max(registers, 1) / 8))
    return min(4 * 32 * warps, THREADS_PER_MULTIPROCESSOR)


def resident_blocks(arch: int, threads: int, shared: int, registers: int) -> int:
    """How many such blocks fit on one multiprocessor."""
    if not 0 < threads <= THREADS_PER_BLOCK:
        return 0
    by_threads = threads_with(registers) // (-(-threads // 32) * 32)
    by_memory = (SHARED_OPT_IN[arch] + 1024) // (shared + 1024)
    return min(by_threads, by_memory, BLOCKS_PER_MULTIPROCESSOR)
