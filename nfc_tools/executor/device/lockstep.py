"""The scheduler for kernels whose threads need no stacks of their own.

An unchecked kernel is cut into stretches at its barriers and shuffles. Its entry runs a stretch for
a row of threads in a loop that LLVM can vectorise. A thread's state is the stretch it is to run.
A checked kernel runs here only if it never waits, and so is all one stretch.
"""

from nfc_tools.executor.device.blocks import note_progress, take_next_block
from nfc_tools.executor.device.events import DONE, REVIEW, pause
from nfc_tools.executor.device.state import BLOCK_STORAGE, SHARED_CAPACITY, Thread
from nfc_tools.executor.dialect.marks import native
from nfc_tools.executor.dialect.primitives import (
    are_equal,
    call_at,
    copy_bytes,
    fill,
    load8,
    load32,
    store8,
)

# A stretch that follows a barrier is odd, and one that follows a warp operation is even.
EXITED = 0
FIRST_STRETCH = 1
STRETCHES = 256

# Arrays with an element for each thread. They lie where the checks would keep their data.
_STRIDE = 4 * 1024 + 64
STATES = SHARED_CAPACITY
TURNS = STATES + _STRIDE
MASKS = TURNS + _STRIDE
OFFERED = MASKS + _STRIDE
PUBLISHED = OFFERED + _STRIDE
REGISTERS = PUBLISHED + _STRIDE
REGISTER_STRIDE = 2 * _STRIDE
MOST_REGISTERS = (BLOCK_STORAGE - REGISTERS) // REGISTER_STRIDE


@native
def run_blocks(thread: Thread) -> None:
    worker = thread.worker
    while True:
        if worker.has_stretches:
            fill(thread.block.shared + STATES, FIRST_STRETCH, worker.block_threads)
            while run_round(thread):
                pass
        else:
            run_stretch(thread, FIRST_STRETCH)
        if worker.next_block == worker.end_block:
            pause(thread, DONE, 0, 0, 0, 0)
        if worker.next_block >= worker.review_at:
            pause(thread, REVIEW, 0, 0, 0, 0)
        note_progress(worker, True)
        take_next_block(worker, thread.block)


@native
def run_stretch(thread: Thread, stretch: int) -> None:
    worker = thread.worker
    thread.operation = stretch
    thread.row = 0
    for z in range(worker.block_z):
        for y in range(worker.block_y):
            thread.y = y
            thread.z = z
            call_at(worker.entry, thread.address)
            thread.row += worker.block_x


@native
def run_round(thread: Thread) -> bool:
    """Give a turn to each thread that can go on. False once all have exited."""
    area = thread.block.shared
    count = thread.worker.block_threads
    stretch = load8(area + STATES)
    is_uniform = are_equal(area + STATES, area + STATES + 1, count - 1)
    if is_uniform and stretch == EXITED:
        return False
    copy_bytes(area + TURNS, area + STATES, count)
    if not is_uniform or not stretch & 1:
        copy_bytes(area + PUBLISHED, area + OFFERED, 4 * count)
    if is_uniform:
        run_stretch(thread, stretch)
        return True
    hold_back(area, count)
    # A thread that has had its turn gives it up, so each stretch runs once.
    for index in range(count):
        stretch = load8(area + TURNS + index)
        if stretch:
            run_stretch(thread, stretch)
    return True


@native
def hold_back(area: int, count: int) -> None:
    """Take their turns from those that must wait. Barriers open when nothing else can run."""
    can_go = 0
    for index in range(count):
        stretch = load8(area + STATES + index)
        if stretch & 1 or (stretch and not is_complete(area, count, index)):
            store8(area + TURNS + index, EXITED)
        else:
            can_go |= stretch
    if not can_go:
        copy_bytes(area + TURNS, area + STATES, count)


@native
def is_complete(area: int, count: int, index: int) -> bool:
    """Whether each live lane in the thread's mask waits in a warp operation with that mask."""
    first = index & ~31
    lanes = min(32, count - first)
    if are_equal(area + STATES + first, area + STATES + first + 1, lanes - 1):
        return True
    mask = load32(area + MASKS + 4 * index)
    for lane in range(lanes):
        stretch = load8(area + STATES + first + lane)
        is_elsewhere = stretch & 1 or load32(area + MASKS + 4 * (first + lane)) != mask
        if mask >> lane & 1 and stretch and is_elsewhere:
            return False
    return True
