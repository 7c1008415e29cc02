"""Whether two accesses that nothing orders can touch one address from two threads."""

from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import product
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from nfc_tools.lint.analysis.algebra import ORDERINGS, comparisons, negate, substitute
from nfc_tools.lint.analysis.events import Access, Repeat
from nfc_tools.lint.analysis.sampling import (
    DISTINCT_UNKNOWNS,
    EQUAL_UNKNOWNS,
    NEAR_UNKNOWNS,
    WARP_SIZE,
    Block,
    Sample,
    Thread,
    counters_in,
)
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    ONE,
    RUNTIME,
    THREAD,
    TRIP,
    UNSURE,
    ZERO,
    Term,
    add,
    atoms_of,
    flags_of,
    remembered,
    subtract,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace

# The first and the last thread that touch each address, which are the furthest apart, on each trip
# of the loops that the two accesses share.
Footprint = dict[tuple[int, ...], tuple[Thread, Thread]]

_MAX_COUNTERS = 6
_MAX_SAMPLES = 32
# Enough for a reduction tree over the largest block to reach its last step.
_TRIPS_TO_FINISH = 11
_LATE_TRIPS = (6,)


class Earlier(Struct, frozen=True):
    """What has happened since an access."""

    is_warp_ordered: bool = False
    # The loop that has gone on to its next trip.
    wrapped: Repeat | None = None
    # The loops that have ended, so that the access was on their last trip.
    finished: tuple[Repeat, ...] = ()


class Collision(Struct):
    # The threads that make the first access and the second.
    threads: tuple[str, str]
    is_within_warp: bool


class _Side(Struct, frozen=True):
    """An access, with the loop counters put in terms of those of the other."""

    offset: Term
    size: Term
    guards: tuple[Term, ...]
    finished: tuple[Term, ...] = ()


class Collisions:
    def __init__(self, trace: Trace, synchronised: set[Repeat]) -> None:
        """Threads keep in step in `synchronised` loops, and are on any trips of the others."""
        self._synchronised = synchronised
        self._block = cache(partial(Block, trace))
        self._sample = lru_cache(_MAX_SAMPLES)(lambda block, trips: Sample(block, dict(trips)))
        self._shifts: dict[object, dict[Term, Term]] = {}
        self._collisions: dict[object, Collision | None] = {}
        self._footprints: dict[object, tuple[Footprint, int]] = {}

    def find(self, first: Access, since: Earlier, second: Access) -> Collision | None:
        if not _may_overlap(first, second) or _is_private(first, second):
            return None
        shared: list[Term] = []
        shifted: dict[Term, Term] = {}
        for loop in second.context.loops:
            if loop is since.wrapped:
                shared.append(loop.counter)
                shifted[loop.counter] = add(loop.counter, ONE)
            elif loop in self._synchronised:
                if loop in first.context.loops and loop not in since.finished:
                    shared.append(loop.counter)
                else:
                    shifted[loop.counter] = ZERO
        # `substitute` remembers in it what it has worked out.
        shifted = self._shifts.setdefault(tuple(shifted.items()), shifted)
        ends = (
            _is_last_trip(loop.condition, loop.counter)
            for loop in since.finished
            if not loop.condition.flags & (DATA | UNSURE)
        )
        guards = [substitute(guard, shifted, TRIP) for guard in second.context.guards]
        if ZERO in guards or _exclude_each_other(first.context.guards, guards):
            return None
        ends_known = tuple(end for end in ends if end.flags and not end.flags & RUNTIME)
        finished = tuple(counters_in(*ends_known))
        one = _Side(first.offset, first.size, (*first.context.guards, *ends_known), finished)
        other = _Side(substitute(second.offset, shifted, TRIP), second.size, tuple(guards))
        if first.is_collective or second.is_collective:
            has_warps = prod(self._block(EQUAL_UNKNOWNS).extents.values()) > WARP_SIZE
            is_reuse = first.mode == "read" and second.mode == "write" and has_warps
            return Collision(("0", str(WARP_SIZE)), False) if is_reuse else None
        if _is_own_data(first, one, second, other) or _is_unsure(one, other):
            return None
        one, other = (replace(each, guards=_decidable(each.guards)) for each in (one, other))
        key = (one, other, tuple(shared), since.is_warp_ordered)
        if key not in self._collisions:
            self._collisions[key] = self._in_every_scenario(*key)
        return self._collisions[key]

    def _in_every_scenario(
        self, one: _Side, other: _Side, shared: tuple[Term, ...], is_warp_ordered: bool
    ) -> Collision | None:
        used = counters_in(one.offset, other.offset, *one.guards, *other.guards)
        in_step = tuple(counter for counter in shared if counter in used)
        found = None
        is_mirrored = _is_mirrored(one.offset) != _is_mirrored(other.offset)
        for scenario in (EQUAL_UNKNOWNS, NEAR_UNKNOWNS if is_mirrored else DISTINCT_UNKNOWNS):
            block = self._block(scenario)
            first, second = (self._footprint(block, side, in_step) for side in (one, other))
            if not first[0] or not second[0]:
                continue
            collision = _collision(block, first, second, is_warp_ordered)
            if collision is None:
                return None
            found = collision if found is None or found.is_within_warp else found
        return found

    def _footprint(
        self, block: Block, side: _Side, in_step: tuple[Term, ...]
    ) -> tuple[Footprint, int]:
        key = (block, side, in_step)
        if key not in self._footprints:
            counters = list(dict.fromkeys((*in_step, *counters_in(side.offset, *side.guards))))
            count = 4 if len(counters) < 2 else 2
            # A distance that doubles leaves the warp only after five trips.
            doubling = {term.args[1] for term in walk(side.offset) if term.op == "<<"}
            trips = {
                counter: (
                    range(_TRIPS_TO_FINISH)
                    if counter in side.finished[-1:]
                    else (*range(count), *_LATE_TRIPS * (counter in doubling))
                )
                for counter in counters[-_MAX_COUNTERS:]
            }
            sample = self._sample(block, tuple(trips.items()))
            places: list[tuple[int, ...]] = list(
                zip(*map(sample.column, (side.offset, *in_step)), strict=True)
            )
            touched = [
                (places[point], sample.threads[point]) for point in sample.where(side.guards)
            ]
            first, last = dict(reversed(touched)), dict(touched)
            footprint = {place: (first[place], thread) for place, thread in last.items()}
            self._footprints[key] = footprint, max(sample.column(side.size)[0], 1)
        return self._footprints[key]


@remembered
def _is_last_trip(condition: Term, counter: Term) -> Term:
    return negate(substitute(condition, {counter: add(counter, ONE)}, TRIP))


def _collision(
    block: Block, first: tuple[Footprint, int], second: tuple[Footprint, int], is_warp_ordered: bool
) -> Collision | None:
    """Between warps if there is one, since a fix for that covers the other kind."""
    is_swapped = first[1] < second[1]
    wide, narrow = (second, first) if is_swapped else (first, second)
    found = None
    for pair in _meetings(wide, narrow):
        is_within_warp = block.warps[pair[0]] == block.warps[pair[1]]
        if pair[0] == pair[1] or (is_within_warp and (is_warp_ordered or found)):
            continue
        one, other = map(block.describe, reversed(pair) if is_swapped else pair)
        found = Collision((one, other), is_within_warp)
        if not is_within_warp:
            break
    return found


def _meetings(
    wide: tuple[Footprint, int], narrow: tuple[Footprint, int]
) -> Iterator[tuple[Thread, Thread]]:
    """Threads that touch one address."""
    for part in range(0, min(wide[1], 16 * narrow[1]), narrow[1]):
        moved = (
            {(at + part, *trips): each for (at, *trips), each in wide[0].items()}
            if part
            else wide[0]
        )
        for place in sorted(moved.keys() & narrow[0].keys()):
            threads, others = moved[place], narrow[0][place]
            if threads != others or threads[0] != threads[1]:
                yield from product(threads, others)


def _is_mirrored(offset: Term) -> bool:
    """Whether threads count down from a size."""
    return bool(offset.flags & RUNTIME) and any(
        coefficient < 0 and flags_of(atoms) & (THREAD | RUNTIME) == THREAD
        for atoms, coefficient in offset.parts.items()
    )


def _may_overlap(first: Access, second: Access) -> bool:
    if not (first.field.startswith(second.field) or second.field.startswith(first.field)):
        return False
    # Elements of types whose sizes are not known can only be compared with their own kind.
    unknown = _unknown_sizes(first) | _unknown_sizes(second)
    if unknown and (len(unknown) > 1 or first.size is not second.size):
        return False
    if _is_for_one_instance(first) or _is_for_one_instance(second):
        return False
    if first.mode == second.mode:
        if first.type.size != second.type.size and first.offset.parts.get(
            ()
        ) != second.offset.parts.get(()):
            # Arrays that are carved out of one buffer, whose lengths the launcher heeds.
            return not any(
                g.flags & (THREAD | BLOCK | RUNTIME) == THREAD | RUNTIME
                for g in first.context.guards
            )
        # Arrays that are carved out of one buffer, at a distance that is not known.
        distance = subtract(first.offset, second.offset)
        if any(atom.op == "template" for atom in atoms_of(distance)) and not distance.flags:
            return False
        # Threads may well store one value twice, or scatter by a permutation.
        is_scattered = (first.offset.flags | second.offset.flags) & DATA
        is_cleared_first = not (first.offset.flags | first.value.flags) & DATA
        return first.value is not second.value and (not is_scattered or is_cleared_first)
    return True


def _is_for_one_instance(access: Access) -> bool:
    """Under `if (WIDTH == 2)`, the stand-in for `WIDTH` is wrong."""
    cases = (each for each in access.context.guards if not each.flags and each.op in ("==", "!="))
    return any(
        each.args[0].op == "template" and each.args[0] in access.offset.args for each in cases
    )


def _is_private(first: Access, second: Access) -> bool:
    """`tile[threadIdx.x]` twice, which is most pairs, needs no sample."""
    offset = first.offset
    is_own = offset is second.offset and first.size is second.size and not offset.flags & TRIP
    return is_own and all(atom.op == "thread" for atom in offset.args) and bool(offset.args)


def _unknown_sizes(access: Access) -> set[Term]:
    atoms = (*atoms_of(access.size), *atoms_of(access.offset))
    return {atom for atom in atoms if atom.op == "sizeof" and not access.is_collective}


def _exclude_each_other(first: tuple[Term, ...], second: list[Term]) -> bool:
    return any(negate(guard) in first for guard in second if not guard.flags & (THREAD | TRIP))


def _is_own_data(first: Access, one: _Side, second: Access, other: _Side) -> bool:
    """Whether each thread goes back to a place that it has itself written, or alone picked."""
    if one.offset is not other.offset:
        return False
    choosing = {guard for guard in one.guards if guard.flags & THREAD}
    if not choosing <= set(other.guards):
        return False
    is_picked_by_data = any(each.flags & DATA for each in (one.offset, *choosing))
    return is_picked_by_data or (first.mode == "write" and second.mode != "atomic")


def _is_unsure(one: _Side, other: _Side) -> bool:
    """Whether something that was lost track of may keep the two apart, or to one thread."""
    offsets = one.offset.flags | other.offset.flags
    unsure = [
        {guard for guard in side.guards if guard.flags & (UNSURE | DATA) == UNSURE}
        for side in (one, other)
    ]
    for picked, rest in ((unsure[0], other), (unsure[1], one)):
        # Whichever thread is picked, all the others make the second access.
        is_for_all = not flags_of(rest.guards) & (THREAD | UNSURE)
        if (
            is_for_all
            and not offsets
            and all(each.op == "==" and each.flags & THREAD for each in picked)
        ):
            return False
    # Code for one thread does not index by thread.
    deciding = unsure[0] ^ unsure[1] if offsets & THREAD else unsure[0] | unsure[1]
    return bool(offsets & UNSURE or deciding)


def _decidable(guards: tuple[Term, ...]) -> tuple[Term, ...]:
    """The guards that pick threads and trips. Any other may hold, whatever the stand-ins are."""
    return tuple(filter(_is_decidable, guards))


@remembered
def _is_decidable(guard: Term) -> bool:
    if guard.flags & UNSURE:
        return False
    if guard.flags & DATA:
        # A count that was loaded is a size like any other.
        loaded = (side for test in comparisons([guard]) for side in test.args if side.flags & DATA)
        is_count = all(len(side.parts) == 1 and not side.flags & (THREAD | TRIP) for side in loaded)
        return is_count and bool(guard.flags & THREAD)
    if guard.flags & (THREAD | TRIP):
        return True
    # Such as `if (BLOCK_SIZE > 32)`.
    is_size_test = guard.op in ORDERINGS and any(
        (side.value or 0) >= WARP_SIZE for side in guard.args
    )
    return is_size_test and not guard.flags & RUNTIME
