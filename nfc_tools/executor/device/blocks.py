"""Blocks becoming resident and leaving, and the stacks that their threads run on."""

from nfc_tools.executor.device.fences import forget_fences
from nfc_tools.executor.device.ordering import restamp, take_chunk
from nfc_tools.executor.device.state import (
    ALL_LANES,
    BLOCK_STORAGE,
    DYNAMIC_SHARED_OFFSET,
    SHARED_BIAS,
    SHARED_BITS,
    SHARED_CAPACITY,
    SHARED_TAG,
    Block,
    Copy,
    Knowledge,
    Thread,
    Worker,
)
from nfc_tools.executor.device.windows import close_windows
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import clear
from nfc_tools.executor.dialect.records import layout

_FRESH_FROM = layout(Thread)["polled"][0]
_FRESH_SIZE = layout(Thread)["site"][0] - _FRESH_FROM
_BLOCK_FLOOR = layout(Block)["floor"][0]


@inline
def begin_thread(thread: Thread) -> None:
    clear(thread.address + _FRESH_FROM, _FRESH_SIZE)
    restamp(thread, thread.block.floor)


@native
def prepare_block(worker: Worker, block: Block) -> None:
    """Set what stays the same for all the blocks of a launch that use this slot."""
    block.shared = worker.block_storage + worker.used_blocks * BLOCK_STORAGE
    for index in range(worker.block_threads):
        thread = block.threads[index]
        thread.block = block
        thread.worker = worker
        thread.warp = block.warps[index >> 5]
        thread.index = index
        thread.own = 1 << (index & 31)
        thread.context = 0
        forget_fences(thread)
        thread.x = index % worker.block_x
        thread.y = index // worker.block_x % worker.block_y
        thread.z = index // worker.block_x // worker.block_y
    for index in range(worker.block_threads + 31 >> 5):
        warp = block.warps[index]
        clear(warp.at_barrier.address, 8 * 16)
        warp.index = index
        warp.threads = block.threads[32 * index]  # type: ignore[assignment]
        warp.present = ALL_LANES >> 32 - min(32, worker.block_threads - 32 * index)
        warp.meeting = 0
        warp.barrier_site = 0
        warp.spinning = 0
        warp.converging = 0
    clear(block.barriers.address, block.warps.address - block.barriers.address)
    block.spinning = 0
    close_windows(block)
    for index in range(block.region_count):
        block.regions[index + 1].size = 0
    block.region_count = worker.shared_count
    for index in range(worker.shared_count):
        variable = worker.shared_variables[index]
        region = block.regions[index + 1]
        region.base = SHARED_TAG | index + 1 << SHARED_BITS | SHARED_BIAS
        region.size = variable.size if variable.size else worker.dynamic_size
        region.data = block.shared + variable.offset
        region.validity = region.data + SHARED_CAPACITY
        region.records = block.shared + 2 * SHARED_CAPACITY + 2 * variable.offset
        region.slot_distance = 2 * SHARED_CAPACITY
        region.floor_at = block.address + _BLOCK_FLOOR
        region.is_shared = 1


@inline
def take_next_block(worker: Worker, block: Block) -> None:
    serial = worker.next_block
    worker.next_block += 1
    block.serial = serial
    block.x = serial % worker.grid_x
    block.y = serial // worker.grid_x % worker.grid_y
    block.z = serial // worker.grid_x // worker.grid_y
    if worker.is_checked:
        clear(block.shared + SHARED_CAPACITY, worker.static_size)
        clear(block.shared + SHARED_CAPACITY + DYNAMIC_SHARED_OFFSET, worker.dynamic_size)
        take_chunk(block.threads[0], block)
        block.floor = block.clock


@native
def admit(worker: Worker) -> Block:
    """Make the next block resident, after the running one in the ring."""
    block = worker.free_blocks
    if block:
        worker.free_blocks = block.next
    else:
        block = worker.blocks[worker.used_blocks]
        prepare_block(worker, block)
        worker.used_blocks += 1
    take_next_block(worker, block)
    warps = worker.block_threads + 31 >> 5
    for index in range(warps):
        warp = block.warps[index]
        warp.live = warp.present
        warp.ready = warp.present
    block.live = (1 << warps) - 1
    block.ready = block.live
    block.known = Knowledge.at(0)
    block.has_barriers = 0
    block.next = worker.running.next if worker.resident else block
    if worker.resident:
        worker.running.next = block
    worker.resident += 1
    return block


@native
def dismiss(worker: Worker, block: Block) -> None:
    """Take the running block out of the ring. The one before it becomes the running one."""
    previous = block
    while previous.next is not block:
        previous = previous.next
    previous.next = block.next
    worker.running = previous
    worker.resident -= 1
    block.next = worker.free_blocks
    worker.free_blocks = block
    note_progress(worker, not worker.resident)


@inline
def note_progress(worker: Worker, is_idle: int) -> None:
    """A block has finished. If no other is under way, little of the heap is needed any more."""
    worker.fuel = worker.step_limit
    worker.stalled_rounds = 0
    if is_idle and not worker.releases:
        worker.heap = worker.heap_start
        worker.free_copies = Copy.at(0)


@inline
def stack_top(thread: Thread) -> int:
    return thread.stack + thread.worker.stack_size


@inline
def take_stack(thread: Thread) -> None:
    worker = thread.worker
    if worker.free_count:
        worker.free_count -= 1
        thread.stack = worker.free_stacks[worker.free_count]
    else:
        thread.stack = worker.stacks + worker.used_stacks * worker.stack_size
        worker.used_stacks += 1


@inline
def free_stack(thread: Thread) -> None:
    worker = thread.worker
    worker.free_stacks[worker.free_count] = thread.stack
    worker.free_count += 1


@inline
def wake(block: Block, warp_index: int, lanes: int) -> None:
    block.warps[warp_index].ready |= lanes
    block.ready |= 1 << warp_index
