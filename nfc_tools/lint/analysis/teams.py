"""Whether the threads that a bounds test sends to the end of a kernel are missed by the others.

A barrier does not wait for a thread that has ended, so only the values that it owed can be missed.
"""

from collections import defaultdict

from nfc_tools.lint.analysis.algebra import comparisons
from nfc_tools.lint.analysis.divergence import Fork
from nfc_tools.lint.analysis.events import Access, Barrier, Branch, Event, nested, region_of
from nfc_tools.lint.analysis.sampling import (
    DISTINCT_UNKNOWNS,
    EQUAL_UNKNOWNS,
    Block,
    Sample,
    Thread,
    counters_in,
)
from nfc_tools.lint.analysis.shapes import sizes_in
from nfc_tools.lint.analysis.terms import DATA, THREAD, TRIP, UNSURE, Term, flags_of, remembered
from nfc_tools.lint.analysis.trace import Trace

_TRIPS = range(3)
_MAX_COUNTERS = 3
_MAX_BYTES = 64


@remembered
def leave_in_teams(trace: Trace, fork: Fork) -> bool:
    """Whether the barriers serve teams that span warps, leave whole and share no written place.

    A team is the threads that give the test the same index, such as one column of a tile.
    """
    missed = _missed(trace, fork)
    accesses = [each for each in missed if isinstance(each, Access)]
    written = {each.base for each in accesses if each.mode != "read"}
    exchanged = written & {each.base for each in accesses if each.mode != "write"}
    watched = [each for each in accesses if each.base in exchanged]
    is_opaque = (
        any(each.scope in ("grid", "unknown") for each in missed if isinstance(each, Barrier))
        or any(each.is_collective or region_of(each.base) in trace.escaped for each in watched)
        or flags_of((fork.condition, *(each.offset for each in watched))) & (DATA | UNSURE)
    )
    if not watched or is_opaque or not sizes_in(fork.condition):
        return False
    tests = comparisons([fork.condition])
    indices = [side for test in tests for side in test.args if side.flags & THREAD]
    scenarios = (EQUAL_UNKNOWNS, DISTINCT_UNKNOWNS)
    return all(_keep_apart(Block(trace, each), indices, watched) for each in scenarios)


def _missed(trace: Trace, fork: Fork) -> list[Event]:
    """What only those who stay do, or nothing unless the others go straight to the end."""
    event = fork.event
    if trace.function.side != "kernel" or event.context.loops:
        return []
    has_two_arms = isinstance(event, Branch) and event.then and event.otherwise
    if (fork.exit and not fork.exit.ends_thread) or (not fork.exit and has_two_arms):
        return []
    flow, inside = nested(trace.flow), nested([event])
    after = flow[flow.index(event) + len(inside) :]
    stayers, leavers = (after, inside) if fork.exit else (inside, after)
    return [] if any(isinstance(each, Access | Barrier) for each in leavers) else stayers


def _keep_apart(block: Block, indices: list[Term], accesses: list[Access]) -> bool:
    rows = zip(*map(Sample(block, {}).column, indices), strict=True)
    teams = dict(zip(block.threads, rows, strict=True))
    users: dict[tuple[Term, int], set[Thread]] = defaultdict(set)
    written = set()
    for access in accesses:
        touches = _touches(block, indices, access)
        if not touches:
            return False
        for byte, thread in touches:
            users[access.base, byte].add(thread)
        if access.mode != "read":
            written |= {(access.base, byte) for byte, _ in touches}
    groups = {frozenset(users[place]) for place in written}
    is_apart = all(len({teams[each] for each in group}) == 1 for group in groups)
    return is_apart and any(len({block.warps[each] for each in group}) > 1 for group in groups)


def _touches(block: Block, indices: list[Term], access: Access) -> set[tuple[int, Thread]]:
    """Each byte that is accessed if no thread leaves, and by whom."""
    guards = [
        guard
        for guard in access.context.guards
        if guard.flags & (THREAD | TRIP) and not guard.flags & (DATA | UNSURE)
        if not any(side in indices for test in comparisons([guard]) for side in test.args)
    ]
    counters = counters_in(access.offset, *guards)[-_MAX_COUNTERS:]
    sample = Sample(block, dict.fromkeys(counters, _TRIPS))
    offsets, size = sample.column(access.offset), sample.column(access.size)[0]
    starts = {(offsets[at], sample.threads[at]) for at in sample.where(guards)}
    return {
        (start + byte, thread) for start, thread in starts for byte in range(min(size, _MAX_BYTES))
    }
