"""Which accesses happen before which, by CUDA's rules and whatever order the threads ran in.

Each access is stamped with its thread's time, which moves only when the thread synchronises. A
barrier of the whole block raises the block's floor. Every other ordering is `Knowledge`, a graph
that threads share and that is searched only when two accesses would otherwise conflict.
"""

from nfc_tools.executor.device.events import EXHAUSTED, allocate, pause
from nfc_tools.executor.device.state import (
    BLOCK_SCOPE,
    BUCKETS,
    CHUNK_SHIFT,
    CHUNKS,
    MEMO_SIZE,
    STRENGTH,
    THREAD_SHIFT,
    TIME_SHIFT,
    UPDATES,
    Block,
    Knowledge,
    Release,
    Thread,
    Warp,
    Worker,
)
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import lowest_bit
from nfc_tools.executor.dialect.records import size_of

_WHOLE_BLOCK = 32


@native
def take_chunk(thread: Thread, block: Block) -> None:
    worker = thread.worker
    worker.chunks += 1
    if worker.chunks == CHUNKS:
        pause(thread, EXHAUSTED, thread.site, 0, 0, 0)
    block.clock = worker.chunks << CHUNK_SHIFT
    worker.owners[block.clock - worker.floor >> CHUNK_SHIFT] = worker.stream << 32 | block.serial


@inline
def tick(thread: Thread) -> int:
    """A time later than all that the thread's block has used, placed as in a record."""
    block = thread.block
    block.clock += 1 << TIME_SHIFT
    if block.clock % (1 << CHUNK_SHIFT) == 0:
        take_chunk(thread, block)
    return block.clock


@inline
def block_of(worker: Worker, record: int) -> int:
    return worker.owners[record - worker.floor >> CHUNK_SHIFT] % (1 << 32)


@inline
def thread_of(record: int) -> int:
    return record >> THREAD_SHIFT & 1023


@inline
def restamp(thread: Thread, time: int) -> None:
    thread.stamp = time | thread.index << THREAD_SHIFT


@native
def new_knowledge(thread: Thread, left: Knowledge, right: Knowledge) -> Knowledge:
    node = Knowledge.at(allocate(thread, size_of(Knowledge)))
    thread.worker.serials += 1
    node.serial = thread.worker.serials
    node.block = thread.block.serial
    node.floor = 0
    node.warp = thread.warp.index
    node.lanes = 0
    node.until = 0
    node.left = left
    node.right = right
    node.newest = max(left.newest if left else 0, right.newest if right else 0)
    node.is_foreign = (left.is_foreign if left else 0) | (right.is_foreign if right else 0)
    node.mark = 0
    return node


@native
def join(thread: Thread, first: Knowledge, second: Knowledge) -> Knowledge:
    if not second or first is second:
        return first
    if not first or second.left is first or second.right is first:
        return second
    if first.left is second or first.right is second:
        return first
    return new_knowledge(thread, first, second)


@native
def pool_lanes(thread: Thread, lanes: int) -> Knowledge:
    """All that these lanes of the thread's warp have done and know. They move to a new time."""
    pooled = Knowledge.at(0)
    time = tick(thread)
    remaining = lanes
    while remaining:
        member = thread.warp.threads[lowest_bit(remaining)]
        remaining &= remaining - 1
        pooled = join(thread, pooled, member.known)
        restamp(member, time)
    node = new_knowledge(thread, pooled, Knowledge.at(0))
    node.lanes = lanes
    node.until = time
    node.newest = max(node.newest, time)
    return node


@native
def teach_lanes(warp: Warp, lanes: int, known: Knowledge) -> None:
    while lanes:
        warp.threads[lowest_bit(lanes)].known = known
        lanes &= lanes - 1


@native
def pool_releases(thread: Thread, lanes: int, pooled: Knowledge) -> Knowledge:
    """A barrier hands fences on: after one, a single thread can signal for all that fenced."""
    while lanes:
        pooled = join(thread, pooled, thread.warp.threads[lowest_bit(lanes)].device_release)
        lanes &= lanes - 1
    return pooled


@native
def share_release(warp: Warp, lanes: int, released: Knowledge) -> None:
    while lanes and released:
        member = warp.threads[lowest_bit(lanes)]
        lanes &= lanes - 1
        member.device_release = released
        if not member.block_release:
            member.block_release = released


@inline
def covers(node: Knowledge, block: int, record: int) -> bool:
    if node.block != block:
        return False
    index = thread_of(record)
    is_named = node.warp == index >> 5 and node.lanes >> (index & 31) & 1 != 0
    return record < node.floor or (is_named and record < node.until)


@native
def is_recalled(worker: Worker, root: Knowledge, block: int, part: int, record: int) -> bool:
    memo = worker.memos[(block * 33 + part) % MEMO_SIZE]
    return memo.root_serial == root.serial and covers(memo.ancestor, block, record)


@native
def remember(worker: Worker, root: Knowledge, node: Knowledge, part: int) -> None:
    memo = worker.memos[(node.block * 33 + part) % MEMO_SIZE]
    if memo.root_serial != root.serial or memo.ancestor.until < node.until:
        memo.root_serial = root.serial
        memo.ancestor = node


@native
def knows(worker: Worker, root: Knowledge, block: int, record: int) -> bool:
    if covers(root, block, record):
        return True
    # Without the memo, a last block would search the whole graph for each partial result.
    if is_recalled(worker, root, block, _WHOLE_BLOCK, record):
        return True
    if is_recalled(worker, root, block, thread_of(record) >> 5, record):
        return True
    worker.serials += 1
    root.next = Knowledge.at(0)
    pending = root
    while pending:
        node = pending
        pending = node.next
        if node.floor:
            remember(worker, root, node, _WHOLE_BLOCK)
        if node.lanes:
            remember(worker, root, node, node.warp)
        if covers(node, block, record):
            return True
        for side in range(2):
            parent = node.right if side else node.left
            if parent and parent.mark != worker.serials and parent.newest > record:
                parent.mark = worker.serials
                parent.next = pending
                pending = parent
    return False


@inline
def is_ordered(thread: Thread, record: int) -> bool:
    """Whether the recorded access happens before the thread's next."""
    worker = thread.worker
    if record < worker.start:
        stream = worker.owners[record - worker.floor >> CHUNK_SHIFT] >> 32
        return record < worker.ordered_until[stream]
    block = block_of(worker, record)
    is_own = thread_of(record) == thread.index
    if block == thread.block.serial and (is_own or record < thread.block.floor):
        return True
    return thread.known.address != 0 and knows(worker, thread.known, block, record)


@native
def fence(thread: Thread, scope: int) -> None:
    """Whoever reads a later strong write of this thread, within the scope, learns what it knows."""
    thread.released_stamp = thread.stamp
    node = pool_lanes(thread, thread.own)
    node.floor = thread.block.floor
    node.is_foreign = 1
    thread.block_release = node
    if scope != BLOCK_SCOPE:
        thread.device_release = node
    thread.worker.has_fences = 1


@native
def release_at(thread: Thread, location: int, creates: int) -> Release:
    worker = thread.worker
    bucket = (location * 0x9E3779B97F4A7C15 >> 40) % BUCKETS
    entry = Release.at(worker.buckets[bucket])
    while entry and entry.location != location:
        entry = entry.next
    if creates and not entry:
        entry = Release.at(allocate(thread, size_of(Release)))
        entry.location = location
        entry.device_wide = Knowledge.at(0)
        entry.block = thread.block.serial
        entry.block_wide = Knowledge.at(0)
        entry.next = Release.at(worker.buckets[bucket])
        worker.buckets[bucket] = entry.address
        worker.has_releases = 1
    return entry


@native
def acquire(thread: Thread, location: int, how: int) -> None:
    """Any strong read acquires: NVIDIA's own last-block idiom has no fence on the reading side."""
    entry = release_at(thread, location, 0)
    if entry and entry.block == thread.block.serial:
        thread.known = join(thread, thread.known, entry.block_wide)
    if entry and how & STRENGTH != BLOCK_SCOPE:
        thread.known = join(thread, thread.known, entry.device_wide)


@native
def publish(thread: Thread, location: int, how: int, is_shared: int) -> None:
    """An update carries on what earlier writes released, and a store replaces it."""
    entry = release_at(thread, location, thread.block_release.address)
    if not entry:
        return
    if not how & UPDATES:
        entry.device_wide = Knowledge.at(0)
    if not how & UPDATES or entry.block != thread.block.serial:
        entry.block_wide = Knowledge.at(0)
    entry.block = thread.block.serial
    is_device_wide = not is_shared and how & STRENGTH != BLOCK_SCOPE
    if is_device_wide:
        entry.device_wide = join(thread, entry.device_wide, thread.device_release)
    entry.block_wide = join(thread, entry.block_wide, thread.block_release)
