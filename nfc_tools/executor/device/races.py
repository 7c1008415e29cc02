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
    Thread,
    Window,
)
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import load64, rarely, store64

_KIND = STRENGTH | WRITE
_BYTES = 15 << BYTES_SHIFT
_ATOMIC = DEVICE_SCOPE | WRITE
_THREAD = 1023 << THREAD_SHIFT
_WARP = 31 << THREAD_SHIFT + 5


@inline
def distance_between(first: int, second: int, floor: int) -> int:
    """0 for one thread, then higher for one warp, one block, and an older phase or block."""
    if first < floor:
        return 3
    difference = thread_of(first ^ second)
    return (difference != 0) + (difference > 31)


@inline
def track(thread: Thread, window: Window, address: int, kind: int, record: int) -> bool:
    """Record an access within one word, if it plainly has no race. `kind` is the record's."""
    cell = cell_of(window, address)
    floor = load64(window.floor_at)
    first = load64(cell)
    if first < floor:
        store64(cell, record)
        return True
    second_cell = cell + window.slot_distance
    second = load64(second_cell)
    is_alike = first & _KIND == kind and (not kind & WRITE or kind == _ATOMIC)
    if second >= floor:
        if rarely(not is_alike or (kind and has_other_kinds(window, second_cell, kind, floor))):
            return False
        # None conflict. Keep the newest, and of the others one that is unlikely to be ordered.
        is_near = (first ^ record) & _WARP == 0 and first >= thread.block.floor
        if is_near and (second ^ record) & _THREAD:
            store64(cell, second)
        store64(second_cell, record)
        return True
    if (first ^ record) >> THREAD_SHIFT == 0:
        # A thread at work on a word of its own. Its write stands for its reads as well.
        is_plain = not (first | kind) & STRENGTH
        if is_alike or (is_plain and kind and not first & ~record & _BYTES):
            store64(cell, record | first & _BYTES)
            return True
        if is_plain and not kind and not record & ~first & _BYTES:
            return True
    # Those that share no byte are neighbours in an array of halves or bytes.
    if rarely(not is_alike and (not first & WRITE or first & record & _BYTES)):
        return False
    store64(second_cell, record)
    return True


@inline
def has_other_kinds(window: Window, second_cell: int, kind: int, floor: int) -> bool:
    has_third = window.is_shared != 0 and load64(second_cell + window.slot_distance) >= floor
    return has_third or load64(second_cell) & _KIND != kind


@inline
def cell_of(window: Window, address: int) -> int:
    return window.records + (address >> 2) * 8


@inline
def conflicts(thread: Thread, old: int, new: int) -> bool:
    """Whether two accesses race unless one happens before the other."""
    if not old & new & _BYTES or not (old | new) & WRITE:
        return False
    if not old & STRENGTH or not new & STRENGTH:
        return True
    if old & STRENGTH == BLOCK_SCOPE or new & STRENGTH == BLOCK_SCOPE:
        return old < thread.worker.start or block_of(thread.worker, old) != thread.block.serial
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
    thread: Thread, window: Window, address: int, new: int, is_same_value: int
) -> None:
    cell = cell_of(window, address)
    slots = SHARED_SLOTS if window.is_shared else GLOBAL_SLOTS
    floor = load64(window.floor_at)
    kept = 0
    seen = 0
    while seen < slots and load64(cell + seen * window.slot_distance) >= floor:
        old = load64(cell + seen * window.slot_distance)
        seen += 1
        if (old ^ new) >> THREAD_SHIFT == 0 and old & _KIND == new & _KIND:
            new |= old & _BYTES if (old ^ new) >> SITE_SHIFT == 0 else 0
        is_conflict = conflicts(thread, old, new)
        is_superseded = supersedes(new, old)
        # A search that fails is slow, and shared memory has slots to spare for a record too many.
        may_search = is_conflict or not window.is_shared
        if (is_conflict or is_superseded) and not is_ordered(thread, old, may_search):
            is_superseded = False
            if is_conflict:
                report_race(thread, address, old, new, is_same_value)
        if not is_superseded:
            store64(cell + kept * window.slot_distance, old)
            kept += 1
    for slot in range(seen - kept):
        store64(cell + (kept + slot) * window.slot_distance, 0)
    if kept == slots:
        kept = least_telling(thread, cell, window.slot_distance, slots, new)
        if kept == slots:
            return
    first = load64(cell)
    store64(cell + kept * window.slot_distance, new)
    if kept and (new & WRITE > first & WRITE or (first & _KIND == 0 and new & _KIND)):
        store64(cell + kept * window.slot_distance, first)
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
    # The sites of another launch are another kernel's, so they must not pass for this one's.
    other_site = (old >> SITE_SHIFT) % SITES + SITES * (old < thread.worker.start)
    report(thread, SAME_VALUE if is_mild else RACE, site, other_site, address, old)
