"""`cp.async`, whose source may be cut short, and whose target is unset until it is waited for."""

from nfc_tools.executor.device.access import load, store
from nfc_tools.executor.device.events import allocate
from nfc_tools.executor.device.state import ALL, SIZE_SHIFT, WIDTH_SHIFT, Copy, Thread
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import load_sized
from nfc_tools.executor.dialect.records import size_of

_ONE_BYTE = 1 << SIZE_SHIFT | 1 << WIDTH_SHIFT


@native
def load_prefix(thread: Thread, address: int, how: int, site: int, length: int, start: int) -> int:
    """The part at `start` of a copy whose source has only `length` bytes. The rest is zeros."""
    size = how >> SIZE_SHIFT & 15
    if length >= start + max(size, how >> WIDTH_SHIFT):
        value = load(thread, address, how, site, 0)
        if size < 8:
            thread.undefined = value >> 32
        return value
    value = 0
    undefined = 0
    for index in range(min(size, length - min(start, length))):
        byte = load(thread, address + index, _ONE_BYTE, site, 0)
        value |= (byte & 255) << 8 * index
        undefined |= byte >> 32 << 8 * index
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
    thread: Thread, target: int, how: int, site: int, number: int, value: int, undefined: int
) -> None:
    """Until the copy is waited for, its target holds nothing that can be relied on."""
    store(thread, target, how, site, number, value, ALL)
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
        store(thread, copy.target, copy.how, copy.site, 0, copy.value, copy.undefined)
        older = copy.next
        copy.next = thread.worker.free_copies
        thread.worker.free_copies = copy
        copy = older
