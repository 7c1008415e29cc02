"""Ordering through memory: what a fence releases, and who learns it by reading a later write."""

from nfc_tools.executor.device.events import allocate
from nfc_tools.executor.device.ordering import join, new_knowledge, restamp, tick
from nfc_tools.executor.device.state import (
    BLOCK_SCOPE,
    BUCKETS,
    PHASED,
    STRENGTH,
    TIME_SHIFT,
    UPDATES,
    Knowledge,
    Release,
    Thread,
    Warp,
    Worker,
)
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import lowest_bit
from nfc_tools.executor.dialect.records import size_of


@native
def fence(thread: Thread, scope: int) -> None:
    """Whoever reads a later strong write of this thread, within the scope, learns what it knows."""
    if scope == BLOCK_SCOPE and thread.fence_scope > BLOCK_SCOPE:
        settle_fence(thread)
    thread.released_stamp = thread.stamp
    thread.fence_scope = scope
    thread.fence_until = (thread.stamp >> TIME_SHIFT) + 1 << TIME_SHIFT
    thread.fence_floor = thread.block.floor
    thread.fence_known = thread.known
    restamp(thread, tick(thread))
    thread.worker.has_fences = 1


@inline
def forget_fences(thread: Thread) -> None:
    thread.device_release = Knowledge.at(0)
    thread.block_release = Knowledge.at(0)
    thread.released_stamp = 0
    thread.phase = Knowledge.at(0)
    thread.fence_scope = 0


@native
def settle_fence(thread: Thread) -> None:
    """A fence becomes knowledge only when it is needed, since a warp's can often be one node."""
    node = new_knowledge(thread, thread.fence_known, Knowledge.at(0))
    node.lanes = thread.own
    node.until = thread.fence_until
    node.floor = thread.fence_floor
    node.newest = max(node.newest, node.until)
    node.is_foreign = 1
    take_release(thread, node)


@inline
def take_release(thread: Thread, node: Knowledge) -> None:
    thread.block_release = node
    if thread.fence_scope != BLOCK_SCOPE:
        thread.device_release = node
    thread.fence_scope = 0


@native
def pool_releases(warp: Warp, lanes: int, pooled: Knowledge) -> Knowledge:
    """A barrier hands fences on: after one, a single thread can signal for all that fenced."""
    node = Knowledge.at(0)
    while lanes:
        member = warp.threads[lowest_bit(lanes)]
        lanes &= lanes - 1
        if member.fence_scope > BLOCK_SCOPE:
            if node and is_like(member, node):
                node.lanes |= member.own
                take_release(member, node)
            else:
                settle_fence(member)
                node = member.device_release
        pooled = join(member, pooled, member.device_release)
    return pooled


@inline
def is_like(thread: Thread, node: Knowledge) -> bool:
    is_as_late = node.until == thread.fence_until and node.floor == thread.fence_floor
    return is_as_late and node.left is thread.fence_known


@native
def share_release(warp: Warp, lanes: int, released: Knowledge) -> None:
    while lanes and released:
        member = warp.threads[lowest_bit(lanes)]
        lanes &= lanes - 1
        member.device_release = released
        if not member.block_release:
            member.block_release = released


@native
def release_at(thread: Thread, location: int, creates: int) -> Release:
    worker = thread.worker
    bucket = (location >> 2) % BUCKETS
    entry = Release.at(worker.buckets[bucket])
    while entry and entry.location != location:
        entry = entry.next
    if creates and not entry:
        entry = Release.at(allocate(thread, size_of(Release)))
        entry.location = location
        entry.device_wide = Knowledge.at(0)
        entry.block = thread.block.serial
        entry.block_wide = Knowledge.at(0)
        entry.completed = Knowledge.at(0)
        entry.next = Release.at(worker.buckets[bucket])
        worker.buckets[bucket] = entry.address
        entry.older = worker.releases
        worker.releases = entry
    return entry


@native
def forget_releases(worker: Worker) -> None:
    entry = worker.releases
    while entry:
        worker.buckets[(entry.location >> 2) % BUCKETS] = 0
        entry = entry.older


@native
def acquire(thread: Thread, location: int, how: int) -> None:
    """Any strong read acquires: NVIDIA's own last-block idiom has no fence on the reading side."""
    entry = release_at(thread, location, 0)
    if not entry:
        return
    if how & PHASED:
        if entry.block == thread.block.serial and not how & UPDATES:
            thread.phase = entry.completed
            thread.known = join(thread, thread.known, entry.completed)
        return
    if entry.block == thread.block.serial:
        thread.known = join(thread, thread.known, entry.block_wide)
    if entry.block == thread.block.serial or how & STRENGTH != BLOCK_SCOPE:
        thread.known = join(thread, thread.known, entry.device_wide)


@native
def end_phase(thread: Thread, location: int, is_complete: int) -> None:
    if is_complete:
        entry = release_at(thread, location, 1)
        entry.completed = entry.block_wide


@native
def publish(thread: Thread, location: int, how: int, is_shared: int) -> None:
    """An update carries on what earlier writes released, and a store replaces it."""
    if thread.fence_scope:
        settle_fence(thread)
    entry = release_at(thread, location, thread.block_release.address)
    if not entry:
        return
    if not how & UPDATES:
        entry.device_wide = Knowledge.at(0)
    if not how & UPDATES or entry.block != thread.block.serial:
        entry.block_wide = Knowledge.at(0)
        entry.completed = Knowledge.at(0)
    entry.block = thread.block.serial
    is_device_wide = not is_shared and how & STRENGTH != BLOCK_SCOPE
    if is_device_wide:
        entry.device_wide = join(thread, entry.device_wide, thread.device_release)
    if not is_device_wide or thread.block_release is not thread.device_release:
        entry.block_wide = join(thread, entry.block_wide, thread.block_release)
