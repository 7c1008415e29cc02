"""From an address to the memory behind it, with the check of its bounds and alignment."""

from nfc_tools.executor.device.events import BAD_ADDRESS, MISALIGNED, report
from nfc_tools.executor.device.state import (
    ALL,
    GRANULE_BITS,
    GRANULES,
    LARGEST_STACK,
    LOCAL_BIAS,
    LOCAL_NUMBER_SHIFT,
    LOCAL_START_SHIFT,
    LOCAL_TAG,
    SHARED_BITS,
    SHARED_TAG,
    SIZE_SHIFT,
    WIDTH_SHIFT,
    WINDOWS,
    Block,
    Region,
    Thread,
    Window,
    Worker,
)
from nfc_tools.executor.dialect.marks import cold, inline, native
from nfc_tools.executor.dialect.primitives import clear, load32, lowest_bit, rarely
from nfc_tools.executor.dialect.records import size_of


@inline
def local_address(thread: Thread, data: int, number: int) -> int:
    start = data - thread.stack
    return (
        LOCAL_TAG | number << LOCAL_NUMBER_SHIFT | start << LOCAL_START_SHIFT | start + LOCAL_BIAS
    )


@inline
def width_of(how: int) -> int:
    return how >> WIDTH_SHIFT if how >> WIDTH_SHIFT else how >> SIZE_SHIFT & 15


@inline
def reach(thread: Thread, address: int, how: int, site: int, number: int) -> Window:
    """A window on the address. `number` chooses among those of this width."""
    width = width_of(how)
    window = thread.block.windows[lowest_bit(width) * WINDOWS + number % WINDOWS]
    if rarely(address - window.base >= window.limit or address & width - 1):
        aim(thread, window, address, how, site)
    return window


@inline
def index_in(thread: Thread, window: Window, address: int) -> int:
    """What to add to the window's data or validity."""
    return address if window.records else address + (thread.stack & window.is_local)


@native
def aim(thread: Thread, window: Window, address: int, how: int, site: int) -> None:
    width = width_of(how)
    size = view_local(thread.worker, window, address)
    if not size:
        size = view_region(window, region_of(thread, address))
    window.limit = size + 1 - min(width, size + 1)
    if address & width - 1 or not is_within(window, size, address, width):
        stray(thread, window, size, address, how, site)


@inline
def view_local(worker: Worker, window: Window, address: int) -> int:
    """The size of the local variable, or 0 if the address is not of one."""
    number = (address ^ LOCAL_TAG) >> LOCAL_NUMBER_SHIFT
    start = (address >> LOCAL_START_SHIFT) % LARGEST_STACK
    if number >= worker.local_count or start >= worker.stack_size:
        return 0
    base = (address >> LOCAL_START_SHIFT << LOCAL_START_SHIFT) + start + LOCAL_BIAS
    data = start - base
    window.base = base
    window.data = data
    window.validity = data + worker.local_variables[number].offset
    window.records = 0
    window.is_local = ALL
    return worker.local_variables[number].size


@inline
def region_of(thread: Thread, address: int) -> Region:
    """The buffer or variable that the address was derived from; an empty one if none."""
    if (address ^ SHARED_TAG) >> 32 == 0:
        return thread.block.regions[(address ^ SHARED_TAG) >> SHARED_BITS]
    worker = thread.worker
    granule = address - worker.arena >> GRANULE_BITS
    if granule < GRANULES:
        return worker.regions[load32(worker.granules + 4 * granule)]
    region = worker.registered
    while region and address - region.base >= region.size:
        region = region.next
    return region if region else worker.regions[0]


@inline
def view_region(window: Window, region: Region) -> int:
    """Returns its size."""
    base = region.base
    window.base = base
    window.data = region.data - base
    window.validity = region.validity - base if region.validity else 0
    window.records = region.records - (base >> 2) * 8 if region.records else 0
    window.slot_distance = region.slot_distance
    window.floor_at = region.floor_at
    window.is_shared = region.is_shared
    window.is_local = 0
    return region.size


@inline
def is_within(window: Window, size: int, address: int, width: int) -> bool:
    offset = address - window.base
    return offset < size and offset + width <= size


@cold
def stray(thread: Thread, window: Window, size: int, address: int, how: int, site: int) -> None:
    """Report a bad access. The run goes on: what is out of bounds reads 0, and stores nothing."""
    width = how >> WIDTH_SHIFT
    if width:
        event = MISALIGNED if is_within(window, size, address, width) else BAD_ADDRESS
        report(thread, event, site, 0, address, how)
    if not is_within(window, size, address, how >> SIZE_SHIFT & 15):
        clear(window.address, size_of(Window))
        window.data = thread.worker.nowhere.address - address
        thread.worker.nowhere[0] = 0


@inline
def require_aligned(thread: Thread, address: int, width: int, site: int) -> None:
    """An optimised build would align a local variable as it needs."""
    if address & width - 1 and not address & LOCAL_TAG:
        report(thread, MISALIGNED, site, 0, address, width << WIDTH_SHIFT)


@inline
def close_windows(block: Block) -> None:
    clear(block.windows.address, 6 * WINDOWS * size_of(Window))


@native
def after_free(worker: Worker) -> None:
    for index in range(worker.used_blocks):
        close_windows(worker.blocks[index])
