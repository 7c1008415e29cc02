"""Warp operations. Lanes meet, and the last to arrive works out every lane's result."""

from nfc_tools.executor.device.blocks import wake
from nfc_tools.executor.device.events import LEFT_WARP, NOT_A_MEMBER, PARTIAL_WARP, report, spend
from nfc_tools.executor.device.fences import pool_releases, share_release
from nfc_tools.executor.device.matrices import exchange_rows, multiply_tiles
from nfc_tools.executor.device.ordering import pool_lanes, teach_lanes
from nfc_tools.executor.device.state import ALL_LANES, Knowledge, Thread, Warp
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import lowest_bit, rarely

SHUFFLE_UP = 0
SHUFFLE_DOWN = 1
SHUFFLE_BUTTERFLY = 2
SHUFFLE_INDEX = 3
SYNCHRONIZE = 4
BALLOT = 5
MATCH = 6
REDUCE_ADD = 7
REDUCE_MIN = 8
REDUCE_MAX = 9
REDUCE_AND = 10
REDUCE_OR = 11
REDUCE_XOR = 12
MULTIPLY_TILES = 13
EXCHANGE_ROWS = 14
# SYNCHRONIZE, for a matrix instruction. Like the two before it, it needs all 32 lanes.
CONVENE = 15


@inline
def join_meeting(thread: Thread, operation: int, members: int, site: int) -> None:
    warp = thread.warp
    own = thread.own
    if rarely(not members & own):
        report(thread, NOT_A_MEMBER, site, 0, members, 0)
        members = own
    thread.operation = operation
    thread.members = members
    thread.site = site
    purpose = members << 8 | operation
    if rarely(warp.purpose != purpose):
        warp.purpose = 0 if warp.meeting else purpose
    meeting = warp.meeting | own
    warp.meeting = meeting
    if rarely(not members & warp.live & ~meeting):
        hold_if_agreed(thread)


@native
def lanes_agreeing(thread: Thread) -> int:
    """The lanes that wait in the same operation as the thread, with the same mask."""
    agreeing = 0
    for lane in range(32):
        other = thread.warp.threads[lane]
        if other.operation == thread.operation and other.members == thread.members:
            agreeing |= 1 << lane
    return agreeing & thread.warp.meeting


@native
def hold_if_agreed(thread: Thread) -> None:
    lanes = thread.members & thread.warp.live
    if thread.warp.purpose or lanes_agreeing(thread) == lanes:
        gone = thread.members & thread.warp.present & ~lanes
        while gone and thread.worker.is_checked:
            leaver = thread.warp.threads[lowest_bit(gone)]
            gone &= gone - 1
            report(thread, LEFT_WARP, thread.site, leaver.last_site, leaver.index, thread.members)
        hold_meeting(thread, lanes)


@native
def hold_meeting(thread: Thread, lanes: int) -> None:
    warp = thread.warp
    operation = thread.operation
    spend(thread, 64, thread.site)
    if rarely(operation >= MULTIPLY_TILES and lanes != ALL_LANES and thread.worker.is_checked):
        report(thread, PARTIAL_WARP, thread.site, 0, lanes, 0)
    if operation <= SHUFFLE_INDEX:
        shuffle_lanes(warp, lanes)
    elif operation == SYNCHRONIZE or operation == CONVENE:  # noqa: SIM109
        if thread.worker.is_checked:
            teach_lanes(warp, lanes, pool_lanes(thread, lanes))
        if thread.worker.has_fences:
            share_release(warp, lanes, pool_releases(warp, lanes, Knowledge.at(0)))
    elif operation == MULTIPLY_TILES:
        multiply_tiles(warp, lanes)
    elif operation == EXCHANGE_ROWS:
        exchange_rows(warp, lanes)
        # Each lane reads a row for the whole warp, which has thus seen that read complete.
        if thread.worker.is_checked:
            teach_lanes(warp, lanes, pool_lanes(thread, lanes))
    else:
        combine_lanes(warp, lanes, operation)
    warp.meeting &= ~lanes
    wake(thread.block, warp.index, lanes)


@inline
def shuffle_source(lane: int, step: int, bounds: int, mode: int) -> int:
    """The lane to read, plus 32 if the one asked for is in range."""
    step &= 31
    segment = bounds >> 8 & 31
    bound = lane & segment | bounds & 31 & ~segment
    if mode == SHUFFLE_UP:
        return lane - step | 32 if lane >= bound + step else lane
    source = lane + step if mode == SHUFFLE_DOWN else lane ^ step
    if mode == SHUFFLE_INDEX:
        source = lane & segment | step & ~segment
    return source | 32 if source <= bound else lane


@native
def shuffle_lanes(warp: Warp, lanes: int) -> None:
    """A selector is the lane to read. A value, and so a result, has its undefined bits on top."""
    threads = warp.threads
    remaining = lanes
    while remaining:
        thread = threads[lowest_bit(remaining)]
        remaining &= remaining - 1
        giver = threads[thread.selector]
        if rarely(not lanes >> thread.selector & 1):
            thread.result = ALL_LANES << 32
            thread.origin_site = thread.site
            thread.origin_address = 0
            continue
        result = giver.value
        thread.result = result
        if rarely(result >> 32):
            thread.origin_site = giver.origin_site
            thread.origin_address = giver.origin_address


@native
def combine_lanes(warp: Warp, lanes: int, operation: int) -> None:
    """Votes, matches and reductions. The top half of a result holds the lanes that took part."""
    total = ALL_LANES * ((operation == REDUCE_MIN) | (operation == REDUCE_AND))
    undefined = 0
    for lane in range(32):
        if lanes >> lane & 1:
            thread = warp.threads[lane]
            total = combined(total, thread.value, lane, operation)
            if thread.offered_undefined:
                undefined |= 1 << lane if operation == BALLOT else ALL_LANES
    for lane in range(32):
        if lanes >> lane & 1:
            thread = warp.threads[lane]
            if operation == MATCH:
                total = 0
                for other in range(32):
                    total |= (warp.threads[other].value == thread.value) << other & lanes
            thread.result = total & ALL_LANES | lanes << 32
            thread.undefined = undefined


@inline
def combined(total: int, value: int, lane: int, operation: int) -> int:
    if operation == BALLOT:
        return total | value << lane
    if operation == REDUCE_ADD:
        return total + value
    if operation == REDUCE_MIN:
        return min(total, value)
    if operation == REDUCE_MAX:
        return max(total, value)
    if operation == REDUCE_AND:
        return total & value
    return total | value if operation == REDUCE_OR else total ^ value


@native
def meetings_after_exit(warp: Warp) -> None:
    for lane in range(32):
        thread = warp.threads[lane]
        if warp.meeting >> lane & 1 and not thread.members & warp.live & ~warp.meeting:
            hold_if_agreed(thread)


@native
def converge(warp: Warp) -> None:
    """No lane can run, so those that ask for `activemask` at one place are as many as can be."""
    asker = warp.threads[lowest_bit(warp.converging)]
    together = 0
    for lane in range(32):
        if warp.converging >> lane & 1 and warp.threads[lane].site == asker.site:
            together |= 1 << lane
    for lane in range(32):
        if together >> lane & 1:
            warp.threads[lane].result = together
    warp.converging &= ~together
    wake(asker.block, warp.index, together)
