"""Reads of shared memory that no thread has written."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from math import prod

from nfc_tools.lint.analysis.events import (
    Access,
    Barrier,
    Branch,
    Declared,
    Exit,
    Repeat,
    region_of,
)
from nfc_tools.lint.analysis.ordering import goes_on_from_old
from nfc_tools.lint.analysis.promises import vouches
from nfc_tools.lint.analysis.sampling import EQUAL_UNKNOWNS, Block, Sample, counters_in
from nfc_tools.lint.analysis.shapes import is_divisibility_known, is_exact, sizes_in
from nfc_tools.lint.analysis.terms import DATA, ONE, RUNTIME, THREAD, TRIP, UNSURE, Term, walk
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.analysis.trials import Setting, Trial, Unknown
from nfc_tools.source.model import Type, Variable

_MAX_POINTS = 32_768
# Longer arrays are tiles, and not the partial results of a reduction.
_MAX_BYTES = 1024


def unset_shared(trace: Trace) -> Iterator[tuple[Variable, Access, str]]:
    """Each array's first such use, and a thread that makes it unless all do."""
    arrays = {
        each.base: each
        for each in trace.all(Declared)
        if each.base and each.variable.storage == "shared" and each.base not in trace.escaped
    }
    if trace.function.side != "kernel" or not arrays:
        return
    # Code that is not seen may do the writing.
    if not trace.file.is_read_whole or any(
        barrier.scope == "unknown" for barrier in trace.all(Barrier)
    ):
        return
    by_array: dict[Term, list[Access]] = defaultdict(list)
    for access in trace.all(Access):
        by_array[region_of(access.base)].append(access)
    for base, array in arrays.items():
        accesses = by_array[base]
        writes = [each for each in accesses if each.mode == "write" or _is_exchange(trace, each)]
        # An object of a library's class is filled by that library.
        if not accesses or any(each.is_collective or _is_foreign(each.type) for each in accesses):
            continue
        if all(map(goes_on_from_old, writes)):
            yield array.variable, accesses[0], ""
        elif read := _past_the_data(trace, accesses):
            yield array.variable, read, ""
        elif array.size and 0 < (array.size.value or 0) <= _MAX_BYTES:
            yield from ((array.variable, *each) for each in _in_a_gap(trace, accesses, writes))


def _is_foreign(kind: Type) -> bool:
    return "::" in kind.name or not (kind.name or kind.size)


def _is_exchange(trace: Trace, access: Access) -> bool:
    return access.mode == "atomic" and "Exch" in trace.file.text(access.node)


def _past_the_data(trace: Trace, accesses: list[Access]) -> Access | None:
    """Only the threads that have data fill their slots, and nothing later heeds that limit."""
    fill, *later = accesses
    own = trace.own_guards(fill)
    if fill.mode != "write" or len(own) != 1 or own[0].op != "<" or not fill.offset.flags & THREAD:
        return None
    index, size = own[0].args
    if not index.flags & THREAD or size.flags != RUNTIME or not later or later[0].mode != "read":
        return None
    if is_divisibility_known(fill.context.guards, size) or (
        trace.launch and size in trace.launch.block
    ):
        return None
    # A fixed slot is that of a thread that has data, and a looked-up one is the caller's choice.
    sweeps = (each for each in later if each.offset.flags and not each.offset.flags & DATA)
    read = next(
        (each for each in sweeps if each.mode == "read" and each.offset is not fill.offset), None
    )
    after = trace.between(fill, None)
    tests = [each.condition for each in after if isinstance(each, Branch | Repeat)]
    guards = [
        guard
        for each in after[1:]
        if isinstance(each, Access)
        for guard in each.context.guards[len(fill.context.guards) - 1 :]
    ]
    offsets = [each.offset for each in later]
    is_heeded = sizes_in(size) & sizes_in(*tests, *guards, *offsets)
    # Those that have no data may have left.
    has_left = any(
        isinstance(each, Exit) and not each.context.calls for each in trace.between(None, fill)
    )
    return None if is_heeded or has_left else read


def _in_a_gap(
    trace: Trace, accesses: list[Access], writes: list[Access]
) -> Iterator[tuple[Access, str]]:
    """As when all 32 lanes fetch the partial results of fewer warps."""
    is_plain = all(each.size is accesses[0].size and not each.field for each in accesses)
    if not is_plain or not (all(extent.value for extent in trace.block) or _may_be_narrow(trace)):
        return
    block = Block(trace, EQUAL_UNKNOWNS, has_all_threads=True)
    written: set[int] = set()
    for write in writes:
        places = _places(trace, block, write, list(filter(is_exact, trace.own_guards(write))))
        if places is None:
            return
        written.update(places)
    # A test that the whole block has passed before its first access picks no thread.
    passed = {each for each in accesses[0].context.guards if not each.flags & (THREAD | TRIP)}
    for read in (each for each in accesses if each.mode == "read"):
        guards = [each for each in trace.own_guards(read) if each not in passed or is_exact(each)]
        places = _places(trace, block, read, guards) if all(map(is_exact, guards)) else None
        unset = next((each for at, each in (places or {}).items() if at not in written), None)
        if unset is not None and _is_always_used(trace, read):
            yield read, unset
            return


def _may_be_narrow(trace: Trace) -> bool:
    """Whether the launcher sizes the block by the data, and can make it as small as the sample."""
    launch = trace.launch
    if launch is None or not vouches(trace) or launch.block[1:] != (ONE, ONE):
        return False
    with suppress(Unknown):
        sizes = Setting(trace, launch, launch.block[0]).choose({})
        return Trial(sizes).value(launch.block[0]) <= EQUAL_UNKNOWNS.block_size
    return False


def _places(
    trace: Trace, block: Block, access: Access, guards: list[Term]
) -> dict[int, str] | None:
    """Each offset that is accessed, with a thread. None where there are too many to list."""
    if not is_exact(access.offset):
        return None
    ranges = trace.ranges(access)
    counts = {each: max(ranges.most(each), 0) + 1 for each in counters_in(access.offset, *guards)}
    if prod(counts.values()) * len(block.threads) > _MAX_POINTS:
        return None
    sample = Sample(block, {counter: range(int(count)) for counter, count in counts.items()})
    offsets = sample.column(access.offset)
    first = {offsets[point]: point for point in reversed(sample.where(guards))}
    return {at: block.describe(sample.threads[point]) for at, point in sorted(first.items())}


def _is_always_used(trace: Trace, read: Access) -> bool:
    """Whether the value reaches global memory, and neither a choice nor a short fold drops it."""
    later = trace.between(read, None)
    if not read.offset.flags & THREAD:
        stores = (each for each in later if isinstance(each, Access) and each.space == "global")
        return any(read.value in walk(each.value, stop=("select",)) for each in stores)
    exchanges = [each for each in later if isinstance(each, Barrier) and each.scope == "shuffle"]
    loops = exchanges[0].context.loops if exchanges else ()
    is_whole_warp = bool(loops) and 16 in {term.value for term in walk(loops[-1].condition)}
    before = trace.between(read, exchanges[0]) if exchanges else []
    is_chosen = any(
        isinstance(each, Branch) and each.condition.flags & (THREAD | UNSURE) for each in before
    )
    return is_whole_warp and not is_chosen
