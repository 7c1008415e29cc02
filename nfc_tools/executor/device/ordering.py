"""Which accesses happen before which, by CUDA's rules and whatever order the threads ran in.

Each access is stamped with its thread's time, which moves only when the thread synchronises. A
barrier of the whole block raises the block's floor. Every other ordering is `Knowledge`, a graph
that threads share and that is searched only when two accesses would otherwise conflict.
"""

from nfc_tools.executor.device.events import EXHAUSTED, allocate, pause
from nfc_tools.executor.device.state import (
    ALL,
    ALL_LANES,
    CHUNK_SHIFT,
    CHUNKS,
    MEMO_SIZE,
    THREAD_SHIFT,
    TIME_SHIFT,
    Block,
    Knowledge,
    Memo,
    Thread,
    Warp,
    Worker,
)
from nfc_tools.executor.dialect.marks import inline, native
from nfc_tools.executor.dialect.primitives import lowest_bit
from nfc_tools.executor.dialect.records import size_of

# A block has a memo for each warp, then one for itself, and then one for each thread.
_WHOLE_BLOCK = 32
_FIRST_THREAD = 33
_FIRST_SURVEY = 256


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


@inline
def covers(node: Knowledge, block: int, record: int) -> bool:
    if node.block != block:
        return False
    index = thread_of(record)
    is_named = node.warp == index >> 5 and node.lanes >> (index & 31) & 1 != 0
    return record < node.floor or (is_named and record < node.until)


@inline
def memo_of(worker: Worker, block: int, part: int) -> Memo:
    # With no releases, all that a thread knows is of its own block.
    block = block if worker.releases else 0
    if part < _FIRST_THREAD:
        return worker.memos[(block * _FIRST_THREAD + part) % (MEMO_SIZE // 2)]
    # Those of threads lie apart, since most launches touch none of them.
    index = block * worker.block_threads + part - _FIRST_THREAD
    return worker.memos[MEMO_SIZE // 2 + index % (MEMO_SIZE // 2)]


@native
def is_recalled(worker: Worker, root: Knowledge, block: int, part: int, record: int) -> bool:
    memo = memo_of(worker, block, part)
    return memo.root_serial == root.serial and covers(memo.ancestor, block, record)


@native
def remember(worker: Worker, root: Knowledge, node: Knowledge, part: int) -> None:
    memo = memo_of(worker, node.block, part)
    if memo.root_serial != root.serial or memo.ancestor.until < node.until:
        memo.root_serial = root.serial
        memo.ancestor = node


@inline
def remember_all(worker: Worker, root: Knowledge, node: Knowledge) -> None:
    if node.floor:
        remember(worker, root, node, _WHOLE_BLOCK)
    lanes = node.lanes
    if lanes == ALL_LANES:
        remember(worker, root, node, node.warp)
        return
    while lanes:
        remember(worker, root, node, _FIRST_THREAD + 32 * node.warp + lowest_bit(lanes))
        lanes &= lanes - 1


@native
def knows(worker: Worker, root: Knowledge, block: int, record: int, may_search: int) -> bool:
    if record >= root.newest:
        return False
    # Without the memos, a last block would search the whole graph for each partial result.
    return (
        covers(root, block, record)
        or is_recalled(worker, root, block, _WHOLE_BLOCK, record)
        or is_recalled(worker, root, block, thread_of(record) >> 5, record)
        or is_recalled(worker, root, block, _FIRST_THREAD + thread_of(record), record)
        or (may_search != 0 and search_and_survey(worker, root, block, record))
    )


@native
def search_and_survey(worker: Worker, root: Knowledge, block: int, record: int) -> bool:
    """As searches from one root add up, as much again is spent on filling in its memos."""
    if worker.searched_root != root.serial:
        worker.searched_root = root.serial
        worker.visits = 0
        worker.survey_at = _FIRST_SURVEY
    is_found = search(worker, root, block, record, ALL)
    if worker.visits > worker.survey_at:
        search(worker, root, ALL, 0, 2 * worker.visits)
        worker.survey_at = 2 * worker.visits
    return is_found


@native
def search(worker: Worker, root: Knowledge, block: int, record: int, last_visit: int) -> bool:
    worker.serials += 1
    root.next = Knowledge.at(0)
    pending = root
    while pending and worker.visits < last_visit:
        node = pending
        pending = node.next
        worker.visits += 1
        remember_all(worker, root, node)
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
def is_ordered(thread: Thread, record: int, may_search: int) -> bool:
    """Whether the recorded access happens before the thread's next. A sure no takes a search."""
    worker = thread.worker
    if record < worker.start:
        stream = worker.owners[record - worker.floor >> CHUNK_SHIFT] >> 32
        return record < worker.ordered_until[stream]
    block = block_of(worker, record)
    is_own = thread_of(record) == thread.index
    if block == thread.block.serial and (is_own or record < thread.block.floor):
        return True
    # All who have waited for one phase of an `mbarrier` share its memos.
    if (
        thread.phase
        and block == thread.block.serial
        and knows(worker, thread.phase, block, record, may_search)
    ):
        return True
    return thread.known.address != 0 and knows(worker, thread.known, block, record, may_search)
