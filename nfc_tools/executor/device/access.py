"""Checked loads, stores and updates, of at most eight bytes each."""

from nfc_tools.executor.device.events import BAD_ADDRESS, MISALIGNED, UNDEFINED, allocate, report
from nfc_tools.executor.device.ordering import acquire, fence, publish
from nfc_tools.executor.device.races import track
from nfc_tools.executor.device.state import (
    ALL,
    BYTES_SHIFT,
    COPIES,
    DEVICE_SCOPE,
    GRANULE_BITS,
    GRANULES,
    LARGEST_STACK,
    LOCAL_BIAS,
    LOCAL_NUMBER_SHIFT,
    LOCAL_START_SHIFT,
    LOCAL_TAG,
    RELEASES,
    SHARED_BITS,
    SHARED_TAG,
    SITE_SHIFT,
    SIZE_SHIFT,
    STRENGTH,
    TESTS_FLAG,
    UPDATES,
    WIDTH_SHIFT,
    WRITE,
    Copy,
    Region,
    Thread,
)
from nfc_tools.executor.dialect.marks import cold, inline, native
from nfc_tools.executor.dialect.primitives import load32, load_sized, store_sized
from nfc_tools.executor.dialect.records import size_of

# What an undefined value was used for.
USED_IN_BRANCH = 0
USED_AS_ADDRESS = 1
USED_IN_STORE = 2
USED_IN_ATOMIC = 3

_ONE_BYTE = 1 << SIZE_SHIFT | 1 << WIDTH_SHIFT


@inline
def require_defined(thread: Thread, undefined: int, site: int, use: int) -> None:
    if undefined:
        report(thread, UNDEFINED, site, use, 0, 0)


@inline
def local_address(thread: Thread, data: int, number: int) -> int:
    start = data - thread.stack
    return (
        LOCAL_TAG | number << LOCAL_NUMBER_SHIFT | start << LOCAL_START_SHIFT | start + LOCAL_BIAS
    )


@native
def region_outside_arena(thread: Thread, address: int) -> Region:
    worker = thread.worker
    number = (address ^ LOCAL_TAG) >> LOCAL_NUMBER_SHIFT
    start = (address >> LOCAL_START_SHIFT) % LARGEST_STACK
    if number < worker.local_count and start < worker.stack_size:
        region = worker.passing[0]
        region.base = (address >> LOCAL_START_SHIFT << LOCAL_START_SHIFT) + start + LOCAL_BIAS
        region.size = worker.local_variables[number].size
        region.data = thread.stack + start
        region.validity = region.data + worker.local_variables[number].offset
        return region
    region = worker.registered
    while region and address - region.base >= region.size:
        region = region.next
    return region if region else worker.regions[0]


@inline
def region_of(thread: Thread, address: int) -> Region:
    """The buffer or variable that the address was derived from; an empty one if none."""
    if (address ^ SHARED_TAG) >> 32 == 0:
        return thread.block.regions[(address ^ SHARED_TAG) >> SHARED_BITS]
    worker = thread.worker
    granule = address - worker.arena >> GRANULE_BITS
    if granule < GRANULES:
        return worker.regions[load32(worker.granules + 4 * granule)]
    return region_outside_arena(thread, address)


@inline
def is_within(region: Region, address: int, size: int) -> bool:
    offset = address - region.base
    return offset < region.size and offset + size <= region.size


@cold
def stray(thread: Thread, region: Region, address: int, how: int, site: int) -> Region:
    """Report a bad access. The run goes on: what is out of bounds reads 0, and stores nothing."""
    size = how >> SIZE_SHIFT & 15
    width = how >> WIDTH_SHIFT
    if width:
        event = MISALIGNED if is_within(region, address, width) else BAD_ADDRESS
        report(thread, event, site, 0, address, how)
    if is_within(region, address, size):
        return region
    region = thread.worker.passing[0]
    region.base = address
    region.data = thread.worker.nowhere.address
    region.validity = 0
    thread.worker.nowhere[0] = 0
    return region


@inline
def reach(thread: Thread, address: int, how: int, site: int) -> Region:
    region = region_of(thread, address)
    width = how >> WIDTH_SHIFT if how >> WIDTH_SHIFT else how >> SIZE_SHIFT & 15
    if address & width - 1 or not is_within(region, address, width):
        return stray(thread, region, address, how, site)
    return region


@inline
def record_access(
    thread: Thread, region: Region, address: int, how: int, site: int, is_same_value: int
) -> None:
    size = how >> SIZE_SHIFT & 15
    stamp = thread.stamp
    # Whoever acquires through a strong write has seen that write too, as when a ticket is reset.
    if (
        how & STRENGTH
        and how & WRITE
        and thread.worker.has_fences
        and thread.released_stamp
        and not region.is_shared
    ):
        stamp = thread.released_stamp
        thread.released_stamp = 0
    touched = 15 if size >= 4 else (1 << size) - 1 << (address & 3) & 15
    kind = how & (STRENGTH | WRITE)
    record = stamp | site << SITE_SHIFT | touched << BYTES_SHIFT | kind
    thread.last_site = site
    track(thread, region, address, kind, record, is_same_value)
    if size == 8:
        track(thread, region, address + 4, kind, record, is_same_value)


@inline
def undefined_bits(thread: Thread, region: Region, address: int, size: int, site: int) -> int:
    if not region.validity:
        return 0
    undefined = load_sized(region.validity + address - region.base, size) ^ ALL >> 64 - 8 * size
    if undefined:
        thread.origin_site = site
        thread.origin_address = address
    return undefined


@inline
def load(thread: Thread, address: int, how: int, site: int) -> int:
    """The value. Its undefined bits are left in the thread."""
    region = reach(thread, address, how, site)
    offset = address - region.base
    size = how >> SIZE_SHIFT & 15
    if region.records:
        if how & TESTS_FLAG and not region.is_shared:
            how |= DEVICE_SCOPE
        if how & STRENGTH and thread.worker.has_releases:
            acquire(thread, region.data + offset, how)
        record_access(thread, region, address, how, site, 0)
    thread.undefined = undefined_bits(thread, region, address, size, site)
    return load_sized(region.data + offset, size)


@inline
def store(thread: Thread, address: int, how: int, site: int, value: int, undefined: int) -> None:
    region = reach(thread, address, how, site)
    offset = address - region.base
    size = how >> SIZE_SHIFT & 15
    if region.records:
        # A value that is defined in part is a struct with padding, and a harmless copy.
        if undefined == ALL >> 64 - 8 * size and not region.is_shared and not how & COPIES:
            report(thread, UNDEFINED, site, USED_IN_STORE, 0, 0)
            undefined = 0
        if how & STRENGTH:
            release(thread, region, offset, how)
        is_same_value = load_sized(region.data + offset, size) == value
        record_access(thread, region, address, how, site, is_same_value)
    if region.validity:
        store_sized(region.validity + offset, size, ~undefined)
    store_sized(region.data + offset, size, value)


@inline
def release(thread: Thread, region: Region, offset: int, how: int) -> None:
    if how & RELEASES:
        fence(thread, how & STRENGTH)
    if thread.worker.has_fences:
        if how & UPDATES:
            acquire(thread, region.data + offset, how)
        publish(thread, region.data + offset, how, region.is_shared)


@inline
def update(thread: Thread, address: int, how: int, site: int) -> int:
    """Where the caller is to carry out an atomic operation. With COPIES, it is an exchange."""
    region = reach(thread, address, how, site)
    offset = address - region.base
    size = how >> SIZE_SHIFT & 15
    if region.records:
        release(thread, region, offset, how)
        record_access(thread, region, address, how, site, 0)
    thread.undefined = undefined_bits(thread, region, address, size, site)
    if thread.undefined and (how & COPIES or not region.is_shared):
        store_sized(region.validity + offset, size, ALL)
        if not how & COPIES:
            report(thread, UNDEFINED, site, USED_IN_ATOMIC, 0, 0)
            thread.undefined = 0
    return region.data + offset


@native
def load_prefix(thread: Thread, address: int, how: int, site: int, length: int, start: int) -> int:
    """The part at `start` of a copy whose source has only `length` bytes. The rest is zeros."""
    size = how >> SIZE_SHIFT & 15
    if length >= start + max(size, how >> WIDTH_SHIFT):
        return load(thread, address, how, site)
    value = 0
    undefined = 0
    for index in range(min(size, length - min(start, length))):
        value |= load(thread, address + index, _ONE_BYTE, site) << 8 * index
        undefined |= thread.undefined << 8 * index
    thread.undefined = undefined
    return value


@inline
def read_prefix(address: int, size: int, length: int, start: int) -> int:
    """As `load_prefix`, unchecked."""
    if length >= start + size:
        return load_sized(address, size)
    value = 0
    for index in range(length - min(start, length)):
        value |= load_sized(address + index, 1) << 8 * index
    return value


@native
def start_copy(
    thread: Thread, target: int, how: int, site: int, value: int, undefined: int
) -> None:
    """Until the copy is waited for, its target holds nothing that can be relied on."""
    store(thread, target, how, site, value, ALL)
    copy = thread.worker.free_copies
    if copy:
        thread.worker.free_copies = copy.next
    else:
        copy = Copy.at(allocate(thread, size_of(Copy)))
    copy.target = target
    copy.how = how
    copy.site = site
    copy.value = value
    copy.undefined = undefined
    copy.group = thread.copy_group
    copy.next = thread.copies
    thread.copies = copy


@native
def commit_copies(thread: Thread) -> None:
    thread.copy_group += 1


@native
def finish_copies(thread: Thread, groups_left: int) -> None:
    """Complete all but the newest committed groups."""
    newer = Copy.at(0)
    copy = thread.copies
    while copy and copy.group + groups_left >= thread.copy_group:
        newer = copy
        copy = copy.next
    if newer:
        newer.next = Copy.at(0)
    else:
        thread.copies = Copy.at(0)
    while copy:
        store(thread, copy.target, copy.how, copy.site, copy.value, copy.undefined)
        older = copy.next
        copy.next = thread.worker.free_copies
        thread.worker.free_copies = copy
        copy = older
