"""What native code and Python both know of a launch."""

from __future__ import annotations

from typing import Annotated

from nfc_tools.executor.dialect.records import Array, Record

ALL = 2**64 - 1
ALL_LANES = 2**32 - 1

# In a checked run an address says what it points into, so no overrun can reach a neighbour.
# A global one lies in an arena, where each buffer has granules of its own.
GRANULE_BITS = 24
GRANULES = 1 << 20
# A shared one is its variable's number and a biased offset, in 32 bits; a generic one adds the tag.
SHARED_TAG = 1 << 61
SHARED_BITS = 22
SHARED_BIAS = 1 << 21
SHARED_VARIABLES = 1 << 10
# A local one is the tag, the variable's number, its place on the stack, and the biased place meant.
LOCAL_TAG = 1 << 62
LOCAL_NUMBER_SHIFT = 46
LOCAL_START_SHIFT = 24
LOCAL_BIAS = 1 << 23
LARGEST_STACK = 1 << 22

# A block's shared memory, one validity byte for each byte of it, and its access records.
DYNAMIC_SHARED_OFFSET = 65 * 1024
SHARED_CAPACITY = DYNAMIC_SHARED_OFFSET + 228 * 1024 + 320
SHARED_SLOTS = 4
GLOBAL_SLOTS = 2
BLOCK_STORAGE = SHARED_CAPACITY * (2 + 2 * SHARED_SLOTS)

# An access record is one word. From the top: time, thread, site, bytes, strength, and a write bit.
TIME_SHIFT = 31
THREAD_SHIFT = 21
SITE_SHIFT = 7
BYTES_SHIFT = 3
SITES = 1 << 14
WRITE = 1
STRENGTH = 6
# Plain accesses have strength 0. A volatile one that polls counts as device-wide.
VOLATILE = 2
BLOCK_SCOPE = 4
DEVICE_SCOPE = 6

# An access's `how` holds the write bit and the strength too, and these.
# A volatile load that decides a branch. In global memory, that is the look at a flag.
TESTS_FLAG = 1 << 3
RELEASES = 1 << 4
UPDATES = 1 << 5
# A store that may rightly write what is undefined, or an update that ignores the old value.
COPIES = 1 << 6
# A store whose elements have four bytes each.
IN_WORDS = 1 << 7
SIZE_SHIFT = 8
# An access of an `mbarrier`, through which only a completed phase can be learnt.
PHASED = 1 << 12
# The size of the whole vector, on its first part only.
WIDTH_SHIFT = 16

# Blocks take times in chunks, so that a time also tells its block.
CHUNK_SHIFT = TIME_SHIFT + 4
CHUNKS = 1 << 64 - CHUNK_SHIFT
MEMO_SIZE = 1 << 27
BUCKETS = (1 << 28) - 57
REPORTS = 1 << 14
# A block has this many windows for each width of access, from 1 to 32 bytes.
WINDOWS = 64


class Region(Record):
    """A buffer or a variable."""

    base: int
    size: int
    data: int
    # A bit for each bit of data, set once written. Null if all are.
    validity: int
    # Access records: for each slot, one for every four bytes. Null if no race is possible.
    records: int
    slot_distance: int
    # The address of the floor below which its records are stale: the block's, or the launch's.
    floor_at: int
    is_shared: int
    # The next range of registered host memory. Those lie outside the arena.
    next: Region


class Window(Record):
    """The region that an instruction last reached, which it will most likely reach again."""

    base: int
    # An access at a lower offset lies within the region.
    limit: int
    # As in the region, but less the base, so that an address itself is the index.
    data: int
    validity: int
    records: int
    slot_distance: int
    floor_at: int
    is_shared: int
    # ALL for a local variable, whose data and validity are then offsets in each thread's stack.
    is_local: int


class Knowledge(Record):
    """Accesses known to be complete: those named here, and those of both parents. Immutable."""

    block: int
    # All of that block's before this record.
    floor: int
    # Those of these lanes of this warp before this record.
    warp: int
    lanes: int
    until: int
    left: Knowledge
    right: Knowledge
    # The highest bound here or in any ancestor.
    newest: int
    # Whether it came through memory, so that a barrier does not make it redundant.
    is_foreign: int
    serial: int
    # For a search.
    mark: int
    next: Knowledge


class Release(Record):
    """What a thread learns by reading a location."""

    location: int
    device_wide: Knowledge
    block: int
    block_wide: Knowledge
    # For an `mbarrier`, what `block_wide` was when the last phase ended.
    completed: Knowledge
    # In its bucket, and among all.
    next: Release
    older: Release


class Memo(Record):
    root_serial: int
    ancestor: Knowledge


class Copy(Record):
    """A part of a `cp.async` that has not been waited for."""

    target: int
    how: int
    site: int
    value: int
    undefined: int
    group: int
    next: Copy


class Thread(Record):
    """The fields that every thread uses come first, to share cache lines."""

    context: int
    block: Block
    warp: Warp
    worker: Worker
    # Its lane, as a set.
    own: int
    index: int
    x: int
    stack: int
    # The time and thread bits of its next access record.
    stamp: int
    # The undefined bits of the last load or warp operation.
    undefined: int
    # From here up to `site`, each thread starts with zeros.
    polled: int
    polls: int
    copies: Copy
    # The last read of undefined bits; the address is 0 where they came from an absent lane.
    origin_site: int
    known: Knowledge
    # The last access since it last met other threads.
    last_site: int
    # What it waits in, what it brings there, and what it takes away.
    site: int
    operation: int
    members: int
    value: int
    selector: int
    offered_undefined: int
    result: int
    y: int
    z: int
    origin_address: int
    # What its last fences would publish, and its stamp before them, until a write has used it.
    device_release: Knowledge
    block_release: Knowledge
    released_stamp: int
    # Its last fence, if that is not yet in those two: the scope, and the fields of its node.
    fence_scope: int
    fence_until: int
    fence_floor: int
    fence_known: Knowledge
    # The last phase of an `mbarrier` that it has seen complete.
    phase: Knowledge
    copy_group: int
    carry: int
    # Under the lockstep scheduler, the index of the first thread in its row.
    row: int
    # An odd number of cache lines, so that the threads of a block spread over the whole cache.
    padding: Annotated[Array[int], 3]


class Warp(Record):
    # Sets of lanes.
    ready: int
    live: int
    present: int
    meeting: int
    spinning: int
    converging: int
    # The operation and mask of the first lane to wait, or 0 once another has come with others.
    purpose: int
    # 1 plus the site at which lanes wait at a barrier, 0 if none do, and ALL if at several.
    barrier_site: int
    index: int
    # What its last barrier counted.
    votes: int
    threads: Array[Thread]
    at_barrier: Annotated[Array[int], 16]


class Barrier(Record):
    # Sets of warps: those that have arrived, and those of them that wait.
    arrived: int
    waiting: int
    # Threads expected, or 0 for the whole block.
    expected: int
    votes: int
    known: Knowledge
    released: Knowledge
    # The first to come to a barrier that the whole block must reach at one place.
    first: Thread


class Block(Record):
    threads: Annotated[Array[Thread], 1024]
    windows: Annotated[Array[Window], 6 * WINDOWS]
    # Records below this were made before the last barrier of the whole block.
    floor: int
    shared: int
    x: int
    y: int
    z: int
    serial: int
    known: Knowledge
    clock: int
    # Sets of warps.
    ready: int
    live: int
    spinning: int
    has_barriers: int
    next: Block
    region_count: int
    barriers: Annotated[Array[Barrier], 16]
    warps: Annotated[Array[Warp], 32]
    regions: Annotated[Array[Region], SHARED_VARIABLES]


class Span(Record):
    """Rows of global memory that a copy reads or writes."""

    first: int
    width: int
    pitch: int
    rows: int
    writes: int


class Extent(Record):
    """A variable's place: for a local one, the distance to its undefined bits."""

    offset: int
    size: int


class Worker(Record):
    """One host thread's share of a launch. Python fills in the first two groups."""

    # The memory that it works in.
    arena: int
    granules: int
    regions: Array[Region]
    registered: Region
    # Where the regions look for a copy of `floor`.
    floor_at: int
    blocks: Array[Block]
    block_storage: int
    stacks: int
    free_stacks: Array[int]
    # For each chunk of time since `floor`, the serial of its block, and above that its stream.
    owners: Array[int]
    # For each stream, the time before which its work is ordered before this launch.
    ordered_until: Array[int]
    memos: Array[Memo]
    buckets: Array[int]
    reported: Array[int]
    heap_start: int
    heap_end: int

    # The launch.
    entry: int
    # Set for the lockstep scheduler, whose `entry` runs a row of threads.
    runs_blocks: int
    has_stretches: int
    is_checked: int
    parameters: int
    parameter_data: int
    symbols: Array[int]
    shared_variables: Array[Extent]
    shared_count: int
    static_size: int
    dynamic_size: int
    local_variables: Array[Extent]
    local_count: int
    grid_x: int
    grid_y: int
    grid_z: int
    block_x: int
    block_y: int
    block_z: int
    block_threads: int
    next_block: int
    end_block: int
    most_resident: int
    # The block before which Python wants to see how the launch is going.
    review_at: int
    # Rounds with no progress before another block is let in.
    patience: int
    stack_size: int
    step_limit: int
    grid_workspace: int
    stream: int
    # Whether the records of earlier launches still count, as they may not have finished.
    keeps_records: int
    # A byte for each of the kernel's lines, set once it has run.
    coverage: int
    # Always 0. Addresses are offsets from it, so that the optimiser can compare them.
    origin: int

    # What Python is asked to deal with, and its answer.
    event: int
    culprit: Thread
    details: Annotated[Array[int], 4]
    answer: int
    host_context: int
    paused_context: int

    # Records below the floor are stale, and those below the start were made by earlier launches.
    floor: int
    start: int
    chunks: int
    fuel: int
    ticks: int
    heap: int
    serials: int
    # The root last searched, the nodes visited from it, and the number that calls for a survey.
    searched_root: int
    visits: int
    survey_at: int
    # From here up to `discarded`, each launch starts with zeros.
    # The newest.
    releases: Release
    has_fences: int
    reports: int
    running: Block
    resident: int
    free_blocks: Block
    used_blocks: int
    free_count: int
    used_stacks: int
    free_copies: Copy
    stalled_rounds: int
    rounds: int
    discarded: int
    # What an access that is out of bounds reaches instead.
    nowhere: Annotated[Array[int], 2]
    # The matrices of one `mma`.
    tiles: Annotated[Array[int], 3 * 1024]
