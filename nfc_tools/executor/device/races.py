"""The race check. Every four bytes have a few slots for records of recent accesses.

Slots fill in order, and a write, if there is one, has the first. So a stale first slot means an
untouched word, and most accesses never look further. A report is always of two real accesses; a
full set of slots can only hide a race on that one word.
"""

from nfc_tools.executor.device.events import RACE, SAME_VALUE, report
from nfc_tools.executor.device.ordering import block_of, is_ordered, thread_of
from nfc_tools.executor.device.state import (
    ALL,
    BLOCK_SCOPE,
    BYTES_SHIFT,
    DEVICE_SCOPE,
    GLOBAL_SLOTS,
    SHARED_SLOTS,
    SITE_SHIFT,
    SITES,
    STRENGTH,
    THREAD_SHIFT,
    VOLATILE,
    WRITE,
    Region,
    Thread,
)
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import load64, store64

_KIND = STRENGTH | WRITE
_BYTES = 15 << BYTES_SHIFT
_ATOMIC = DEVICE_SCOPE | WRITE


@inline
def distance_between(first: int, second: int, floor: int) -> int:
    """0 for one thread, then higher for one warp, one block, and an older phase or block."""
    if first < floor:
        return 3
    difference = thread_of(first ^ second)
    return (difference != 0) + (difference > 31)


@inline
def track(
    thread: Thread, region: Region, address: int, kind: int, record: int, is_same_value: int
) -> None:
    """Check one access, which lies within one word, and record it. `kind` is the record's."""
    cell = cell_of(region, address)
    floor = load64(region.floor_at)
    first = load64(cell)
    if first < floor:
        store64(cell, record)
        return
    second_cell = cell + region.slot_distance
    second = load64(second_cell)
    if first & _KIND == kind and (kind == 0 or kind == _ATOMIC):
        if second < floor and (first ^ record) >> THREAD_SHIFT == 0:
            store64(cell, record | first & _BYTES)
            return
        has_more = kind and region.is_shared and load64(second_cell + region.slot_distance) >= floor
        if kind == 0 or second < floor or (second & _KIND == kind and not has_more):
            # None conflict. Keep the newest, and of the others one that is unlikely to be ordered.
            is_near = (first >= thread.block.floor) & (thread_of(first ^ record) < 32)
            is_other = (second >= floor) & (thread_of(second ^ record) != 0)
            store64(cell, second if is_near & is_other else first)
            store64(second_cell, record)
            return
    if second < floor and (first ^ record) >> THREAD_SHIFT == 0 and not (first | kind) & STRENGTH:
        # A thread at work on a word of its own. Its write stands for its reads as well.
        if kind and not first & ~record & _BYTES:
            store64(cell, record)
            return
        if not kind and not record & ~first & _BYTES:
            return
    if second < floor and first & WRITE and not first & record & _BYTES:
        # Neighbours in an array of halves or bytes.
        store64(second_cell, record)
        return
    track_slowly(thread, region, address, record, is_same_value)


@inline
def cell_of(region: Region, address: int) -> int:
    return region.records + ((address >> 2) - (region.base >> 2)) * 8


@inline
def conflicts(thread: Thread, old: int, new: int) -> bool:
    """Whether two accesses race unless one happens before the other."""
    if not old & new & _BYTES or not (old | new) & WRITE:
        return False
    if not old & STRENGTH or not new & STRENGTH:
        return True
    if old & STRENGTH == BLOCK_SCOPE or new & STRENGTH == BLOCK_SCOPE:
        return block_of(thread.worker, old) != thread.block.serial
    # Data that passes through volatile memory still needs an order, as lanes do not run in step.
    return old & STRENGTH == VOLATILE and new & STRENGTH == VOLATILE and (old ^ new) & WRITE != 0


@inline
def supersedes(new: int, old: int) -> bool:
    """Whether all that would conflict with `old` also conflicts with `new`."""
    if old & ~new & (_BYTES | WRITE):
        return False
    return not new & STRENGTH or new & STRENGTH == old & STRENGTH


@native
def track_slowly(
    thread: Thread, region: Region, address: int, new: int, is_same_value: int
) -> None:
    cell = cell_of(region, address)
    slots = SHARED_SLOTS if region.is_shared else GLOBAL_SLOTS
    floor = load64(region.floor_at)
    kept = 0
    seen = 0
    while seen < slots and load64(cell + seen * region.slot_distance) >= floor:
        old = load64(cell + seen * region.slot_distance)
        seen += 1
        if (old ^ new) >> THREAD_SHIFT == 0 and old & _KIND == new & _KIND:
            new |= old & _BYTES if (old ^ new) >> SITE_SHIFT == 0 else 0
        is_conflict = conflicts(thread, old, new)
        is_superseded = supersedes(new, old)
        if (is_conflict or is_superseded) and not is_ordered(thread, old):
            is_superseded = False
            if is_conflict:
                report_race(thread, address, old, new, is_same_value)
        if not is_superseded:
            store64(cell + kept * region.slot_distance, old)
            kept += 1
    for slot in range(seen - kept):
        store64(cell + (kept + slot) * region.slot_distance, 0)
    if kept == slots:
        kept = least_telling(thread, cell, region.slot_distance, slots, new)
        if kept == slots:
            return
    first = load64(cell)
    store64(cell + kept * region.slot_distance, new)
    if kept and (new & WRITE > first & WRITE or (first & _KIND == 0 and new & _KIND)):
        store64(cell + kept * region.slot_distance, first)
        store64(cell, new)


@native
def least_telling(thread: Thread, cell: int, distance: int, slots: int, new: int) -> int:
    """The slot to give up, or `slots` to drop the new record."""
    chosen = slots
    lowest = ALL
    for slot in range(slots):
        old = load64(cell + slot * distance)
        worth = distance_between(old, new, thread.block.floor)
        # A warp's first lane is the likeliest to write next, and cannot race with its own read.
        if worth == 1 and thread_of(old) & 31 == 0:
            worth = 0
        worth += 4 * (old & WRITE) + 4 * (old & _KIND != new & _KIND)
        if worth <= lowest and (slot or new & WRITE or not old & WRITE):
            lowest = worth
            chosen = slot
    is_last_read = slots == GLOBAL_SLOTS and not new & WRITE
    return slots if is_last_read and lowest != 0 and lowest < 4 else chosen


@native
def report_race(thread: Thread, address: int, old: int, new: int, is_same_value: int) -> None:
    is_mild = is_same_value and old & new & WRITE
    site = (new >> SITE_SHIFT) % SITES
    thread.worker.answer = new
    report(thread, SAME_VALUE if is_mild else RACE, site, (old >> SITE_SHIFT) % SITES, address, old)
