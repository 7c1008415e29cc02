"""Block barriers, named ones included. As in hardware, it is warps that arrive."""

from nfc_tools.executor.device.blocks import wake
from nfc_tools.executor.device.events import LEFT_BLOCK, SPLIT_BARRIER, report, spend
from nfc_tools.executor.device.fences import pool_releases, share_release
from nfc_tools.executor.device.ordering import (
    join,
    pool_lanes,
    restamp,
    teach_lanes,
    tick,
)
from nfc_tools.executor.device.state import ALL, Block, Knowledge, Thread
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import count_bits, lowest_bit, rarely

# What a thread's `operation` holds at a barrier.
ALIGNED = 1
ONLY_ARRIVES = 2
COUNTS_VOTES = 4


@inline
def arrive(thread: Thread, number: int, expected: int, kind: int, site: int) -> None:
    """The thread's `value` is its vote, if votes are counted."""
    warp = thread.warp
    thread.site = site
    thread.operation = kind
    thread.members = expected
    if rarely(warp.barrier_site != site + 1):
        warp.barrier_site = ALL if warp.barrier_site else site + 1
        thread.block.has_barriers = 1
    arrived = warp.at_barrier[number & 15] | thread.own
    warp.at_barrier[number & 15] = arrived
    if rarely(arrived == warp.live):
        arrive_as_warp(thread, number & 15)


@native
def arrive_as_warp(thread: Thread, number: int) -> None:
    warp = thread.warp
    block = thread.block
    barrier = block.barriers[number]
    spend(thread, 64, thread.site)
    barrier.expected = thread.members
    if thread.worker.is_checked and not barrier.expected and thread.operation & ALIGNED:
        first = barrier.first
        if not barrier.arrived:
            barrier.first = thread
        elif first and first.site != thread.site:
            report(thread, SPLIT_BARRIER, thread.site, first.site, first.index, 1)
    barrier.arrived |= 1 << warp.index
    if warp.barrier_site == ALL or thread.worker.has_fences or thread.operation & COUNTS_VOTES:
        gather_lanes(thread, number)
    warp.barrier_site = 0
    if thread.worker.is_checked and barrier.expected:
        barrier.known = join(thread, barrier.known, pool_lanes(thread, warp.live))
    if thread.operation & ONLY_ARRIVES:
        wake(block, warp.index, warp.live)
        warp.at_barrier[number] = 0
    else:
        barrier.waiting |= 1 << warp.index
    open_if_complete(thread, number)


@native
def gather_lanes(thread: Thread, number: int) -> None:
    barrier = thread.block.barriers[number]
    lanes = thread.warp.live
    while lanes:
        member = thread.warp.threads[lowest_bit(lanes)]
        lanes &= lanes - 1
        if thread.operation & COUNTS_VOTES:
            barrier.votes += member.value
        if thread.worker.is_checked:
            if member.site != thread.site and thread.operation & ALIGNED:
                report(thread, SPLIT_BARRIER, thread.site, member.site, member.index, 0)
            if member.known and member.known is not thread.block.known and member.known.is_foreign:
                barrier.known = join(thread, barrier.known, member.known)
    if thread.worker.has_fences:
        barrier.released = pool_releases(thread.warp, thread.warp.live, barrier.released)


@native
def open_if_complete(thread: Thread, number: int) -> None:
    barrier = thread.block.barriers[number]
    if barrier.expected:
        # Warps that have exited are not waited for, if the count is that of the whole block.
        is_whole = barrier.expected >= thread.worker.block_threads
        is_complete = 32 * count_bits(barrier.arrived) >= barrier.expected
        if is_complete or (is_whole and not thread.block.live & ~barrier.arrived):
            open_barrier(thread, number)
    elif barrier.arrived and not thread.block.live & ~barrier.arrived:
        open_barrier(thread, number)


@native
def open_barrier(thread: Thread, number: int) -> None:
    block = thread.block
    barrier = block.barriers[number]
    if thread.worker.is_checked and not barrier.expected:
        check_attendance(block, number)
        block.floor = tick(thread)
        block.known = join(thread, block.known, barrier.known)
    warps = barrier.waiting
    while warps:
        warp = block.warps[lowest_bit(warps)]
        warps &= warps - 1
        if barrier.expected:
            teach_lanes(warp, warp.at_barrier[number], barrier.known)
        share_release(warp, warp.at_barrier[number], barrier.released)
        warp.votes = barrier.votes
        wake(block, warp.index, warp.at_barrier[number])
        warp.at_barrier[number] = 0
    barrier.arrived = 0
    barrier.waiting = 0
    barrier.votes = 0
    barrier.first = Thread.at(0)
    barrier.released = Knowledge.at(0)
    barrier.known = Knowledge.at(0)


@native
def check_attendance(block: Block, number: int) -> None:
    first = block.warps[lowest_bit(block.barriers[number].waiting)]
    waiter = first.threads[lowest_bit(first.at_barrier[number])]
    for index in range(waiter.worker.block_threads + 31 >> 5):
        warp = block.warps[index]
        gone = warp.present & ~warp.live
        while gone:
            leaver = warp.threads[lowest_bit(gone)]
            gone &= gone - 1
            report(waiter, LEFT_BLOCK, waiter.site, leaver.last_site, leaver.index, not warp.live)


@inline
def pass_barrier(thread: Thread, expected: int) -> None:
    """For a checked thread that has just been let through."""
    thread.last_site = 0
    if not expected:
        restamp(thread, thread.block.floor)
        thread.known = thread.block.known


@native
def barriers_after_exit(thread: Thread) -> None:
    """Those who wait only for a thread that has exited go on."""
    warp = thread.warp
    for number in range(16):
        if warp.live and warp.at_barrier[number] == warp.live:
            arrive_as_warp(warp.threads[lowest_bit(warp.live)], number)
        elif not warp.live and thread.block.barriers[number].waiting:
            open_if_complete(thread, number)
