"""Checked loads, stores and updates, of at most eight bytes each."""

from nfc_tools.executor.device.events import UNDEFINED, report
from nfc_tools.executor.device.fences import acquire, fence, publish
from nfc_tools.executor.device.races import track, track_slowly
from nfc_tools.executor.device.state import (
    ALL,
    ALL_LANES,
    BYTES_SHIFT,
    COPIES,
    DEVICE_SCOPE,
    IN_WORDS,
    RELEASES,
    SITE_SHIFT,
    SIZE_SHIFT,
    STRENGTH,
    TESTS_FLAG,
    UPDATES,
    WRITE,
    Thread,
    Window,
)
from nfc_tools.executor.device.windows import index_in, reach
from nfc_tools.executor.dialect.marks import cold, inline, native
from nfc_tools.executor.dialect.primitives import load_sized, rarely, store_sized

# What an undefined value was used for.
USED_IN_BRANCH = 0
USED_AS_ADDRESS = 1
USED_IN_STORE = 2
USED_IN_ATOMIC = 3
USED_IN_VECTOR = 4
USED_IN_PRINT = 5
# The undefined bits that arithmetic gives one half of a pair, which tell it from padding.
COMPUTED_HALF = 0x7FFF


@inline
def require_defined(thread: Thread, undefined: int, site: int, use: int) -> None:
    if undefined:
        report(thread, UNDEFINED, site, use, 0, 0)


@inline
def record_access(
    thread: Thread, window: Window, address: int, how: int, site: int, value: int
) -> None:
    """`value` is what a store is about to write."""
    size = how >> SIZE_SHIFT & 15
    stamp = thread.stamp
    # Whoever acquires through a strong write has seen that write too, as when a ticket is reset.
    if rarely(how & STRENGTH and how & WRITE and thread.released_stamp and not window.is_shared):
        stamp = thread.released_stamp
        thread.released_stamp = 0
    touched = 15 if size >= 4 else (1 << size) - 1 << (address & 3) & 15
    kind = how & (STRENGTH | WRITE)
    record = stamp | site << SITE_SHIFT | touched << BYTES_SHIFT | kind
    thread.last_site = site
    if rarely(not track(thread, window, address, kind, record)):
        track_slowly(thread, window, address, record, is_same(window, address, how, value))
    if rarely(size == 8 and not track(thread, window, address + 4, kind, record)):
        track_slowly(thread, window, address + 4, record, is_same(window, address, how, value))


@inline
def is_same(window: Window, address: int, how: int, value: int) -> bool:
    is_store = how & (WRITE | UPDATES) == WRITE
    return is_store and load_sized(window.data + address, how >> SIZE_SHIFT & 15) == value


@inline
def undefined_bits(
    thread: Thread, window: Window, address: int, index: int, size: int, site: int
) -> int:
    if not window.validity:
        return 0
    undefined = load_sized(window.validity + index, size) ^ ALL >> 64 - 8 * size
    if rarely(undefined):
        thread.origin_site = site
        thread.origin_address = address
    return undefined


@inline
def load(thread: Thread, address: int, how: int, site: int, number: int) -> int:
    """The value. Its undefined bits lie in the upper half if that is free, else in the thread."""
    window = reach(thread, address, how, site, number)
    size = how >> SIZE_SHIFT & 15
    index = index_in(thread, window, address)
    if window.records:
        if how & TESTS_FLAG and not window.is_shared:
            how |= DEVICE_SCOPE
        if rarely(how & STRENGTH and thread.worker.releases):
            acquire(thread, window.data + address, how)
        record_access(thread, window, address, how, site, 0)
    undefined = undefined_bits(thread, window, address, index, size, site)
    if size == 8:
        thread.undefined = undefined
        return load_sized(window.data + index, size)
    return undefined << 32 | load_sized(window.data + index, size)


@inline
def store(
    thread: Thread, address: int, how: int, site: int, number: int, value: int, undefined: int
) -> None:
    window = reach(thread, address, how, site, number)
    size = how >> SIZE_SHIFT & 15
    index = index_in(thread, window, address)
    if window.records:
        if rarely(undefined and not window.is_shared and not how & COPIES):
            undefined = store_undefined(thread, how, site, undefined)
        if rarely(how & STRENGTH and (how & RELEASES or thread.worker.has_fences)):
            release(thread, window, address, how)
        record_access(thread, window, address, how, site, value)
    if window.validity:
        store_sized(window.validity + index, size, ~undefined)
    store_sized(window.data + index, size, value)


@cold
def store_undefined(thread: Thread, how: int, site: int, undefined: int) -> int:
    """The bits that stay undefined in global memory. Those that are reported do not."""
    is_whole = undefined == ALL >> 64 - 8 * (how >> SIZE_SHIFT & 15)
    for half in range(4):
        is_whole |= undefined >> 16 * half & 0xFFFF == COMPUTED_HALF
    if is_whole:
        report(thread, UNDEFINED, site, USED_IN_STORE, 0, 0)
        return 0
    if how & IN_WORDS and (undefined >> 32 == ALL_LANES or undefined & ALL_LANES == ALL_LANES):
        report(thread, UNDEFINED, site, USED_IN_VECTOR, 0, 0)
    # A value that is defined in part is a struct with padding, and a harmless copy.
    return undefined


@native
def release(thread: Thread, window: Window, address: int, how: int) -> None:
    if how & RELEASES:
        fence(thread, how & STRENGTH)
    if how & UPDATES:
        acquire(thread, window.data + address, how)
    publish(thread, window.data + address, how, window.is_shared)


@inline
def update(thread: Thread, address: int, how: int, site: int, number: int) -> int:
    """Where the caller is to carry out an atomic operation. With COPIES, it is an exchange."""
    window = reach(thread, address, how, site, number)
    size = how >> SIZE_SHIFT & 15
    index = index_in(thread, window, address)
    if window.records:
        if rarely(how & RELEASES or thread.worker.has_fences):
            release(thread, window, address, how)
        record_access(thread, window, address, how, site, 0)
    thread.undefined = undefined_bits(thread, window, address, index, size, site)
    if rarely(thread.undefined and (how & COPIES or not window.is_shared)):
        store_sized(window.validity + index, size, ALL)
        if not how & COPIES:
            report(thread, UNDEFINED, site, USED_IN_ATOMIC, 0, 0)
            thread.undefined = 0
    return window.data + index
