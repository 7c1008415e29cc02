"""Which threads and blocks make an access to global memory, and what orders it with another."""

import re

from nfc_tools.lint.analysis.algebra import negate
from nfc_tools.lint.analysis.events import Access, Barrier, Event
from nfc_tools.lint.analysis.shapes import name_of
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    ONE,
    THREAD,
    UNSURE,
    Term,
    atoms_of,
    axis_of,
    flags_of,
    polynomial,
    remembered,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace

_POSITIONS = re.compile(r"perm|order|live|active|list|unique|slot|map", re.IGNORECASE)

ORDERS_BLOCK = ("block", "grid", "unknown")
ORDERS_GRID = ("grid", "unknown", "fence")


@remembered
def has_blocks(trace: Trace) -> bool:
    return any(access.offset.flags & BLOCK for access in trace.global_accesses)


def is_one_thread(trace: Trace, access: Access) -> bool:
    guards = (guard for guard in access.context.guards if not guard.flags & DATA)
    sides = (side for guard in guards if guard.op == "==" for side in guard.args)
    fixed = {axis_of(atom)[0] for side in sides for atom in atoms_of(side) if atom.op == "thread"}
    return fixed >= {axis for axis, size in zip("xyz", trace.block, strict=True) if size is not ONE}


def goes_on_from_old(write: Access) -> bool:
    """As `a[i] += x` does."""
    loads = (each for each in write.value.args if each.op == "load")
    is_own = any(each.args[0].args == (write.base, write.offset) for each in loads)
    return is_own and write.value.op in ("sum", "real+", "max", "min")


def counts_into_bins(write: Access) -> bool:
    """`bins[key[i]]++`, where nothing gives each thread bins of its own."""
    if write.mode != "write" or write.offset.flags & (THREAD | DATA | UNSURE) != THREAD | DATA:
        return False
    is_private = any(flags_of(atoms) & (THREAD | DATA) == THREAD for atoms in write.offset.parts)
    is_picked = any(
        guard.op == "==" and guard.flags & (THREAD | UNSURE) for guard in write.context.guards
    )
    # A list of positions names each once.
    keys = (each.args[0].args[0] for each in atoms_of(write.offset) if each.op == "load")
    is_picked = is_picked or any(_POSITIONS.search(name_of(each)) for each in keys)
    others = [each for each in write.value.args if each.op != "real"]
    return len(others) == 1 and goes_on_from_old(write) and not is_private and not is_picked


def is_first_block_only(trace: Trace, access: Access) -> bool:
    tests = (guard for guard in access.context.guards if guard.flags & BLOCK and guard.op != "or")
    parts = (atoms for test in tests for side in test.args for atoms in side.parts)
    blocks = (atoms for atoms in parts if any(atom.op == "block" for atom in atoms))
    return any(trace.ranges(access).most(polynomial({atoms: 1})) == 0 for atoms in blocks)


def blocks_in(*terms: Term) -> set[Term]:
    """The axes of blockIdx."""
    return {term for term in walk(*terms) if term.op == "block"}


def is_first_of_its_blocks(trace: Trace, access: Access) -> bool:
    """Whether several blocks have this address, and only the first of them gets here."""
    others = blocks_in(*access.context.guards) - blocks_in(access.base, access.offset)
    return any(trace.ranges(access).most(each) == 0 for each in others)


def between(trace: Trace, first: Event, second: Event) -> list[Event]:
    """From `first` up to `second`: empty if `second` comes first, or is in the other arm."""
    from_first = {guard for guard in first.context.guards if not guard.flags & (THREAD | BLOCK)}
    if any(negate(guard) in from_first for guard in second.context.guards):
        return []
    return trace.between(first, second)


def has_barrier(events: list[Event], scopes: tuple[str, ...]) -> bool:
    return any(isinstance(event, Barrier) and event.scope in scopes for event in events)
