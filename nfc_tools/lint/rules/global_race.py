"""Accesses to global memory that nothing orders, mostly between blocks.

`__syncthreads()` orders one block only. The rule finds four forms:

- a word is initialised in the launch in which other blocks update or read it;
- a block takes its ticket in the last-block idiom before all its threads have stored and fenced;
- one thread overwrites a word that the rest of its block may not have read yet;
- an array is updated in place from neighbouring elements, which other threads write.

Wrong:

```cuda
__global__ void total(const float* data, float* sum) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *sum = 0.f;  // <- here
  __syncthreads();
  atomicAdd(sum, data[blockIdx.x * blockDim.x + threadIdx.x]);
}
```

Right:

```cuda
// The launcher clears `sum` first, on the same stream.
__global__ void total(const float* data, float* sum) {
  atomicAdd(sum, data[blockIdx.x * blockDim.x + threadIdx.x]);
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import comparisons, negate
from nfc_tools.lint.analysis.events import Access, Barrier, Branch, Event
from nfc_tools.lint.analysis.sampling import WARP_SIZE
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    ONE,
    THREAD,
    TRIP,
    UNSURE,
    Term,
    atoms_of,
    axis_of,
    flags_of,
    polynomial,
    subtract,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault

_ORDERS_BLOCK = ("block", "grid", "unknown")
_REACH = 8
_ORDERS_GRID = ("grid", "unknown", "fence")


def check(trace: Trace) -> Iterator[Fault]:
    if trace.function.side != "kernel":
        return
    accesses = trace.global_accesses
    by_base: dict[Term, list[Access]] = {}
    for access in accesses:
        by_base.setdefault(access.base, []).append(access)
    has_blocks = any(access.offset.flags & BLOCK for access in accesses)
    for group in by_base.values():
        for write in (access for access in group if access.mode == "write"):
            others = [other for other in group if other.field == write.field and other is not write]
            if has_blocks:
                yield from _initialised_in_launch(trace, write, others)
            yield from _overwritten_early(trace, write, others)
            yield from _updated_in_place(trace, write, others)
    for atomic in (access for access in accesses if access.mode == "atomic"):
        yield from _early_ticket(trace, atomic, accesses)


def _initialised_in_launch(trace: Trace, write: Access, others: list[Access]) -> Iterator[Fault]:
    if (write.base.flags | write.offset.flags) & (
        BLOCK | DATA | UNSURE
    ) or write.value.flags & DATA:
        return
    guards = write.context.guards
    if any(guard.flags & DATA and guard.flags & (THREAD | BLOCK) for guard in guards):
        return
    is_one_block = _is_first_block_only(trace, write)
    for other in others:
        is_same_word = (
            is_one_block and other.offset is write.offset and other.value is not write.value
        )
        may_meet = other.offset is write.offset or write.offset.flags & (THREAD | TRIP)
        if not (is_same_word or (other.mode == "atomic" and may_meet)) or _is_first_block_only(
            trace, other
        ):
            continue
        between = _between(trace, write, other)
        is_spin = other.type.is_volatile and other.mode == "read"
        if between and not _has_barrier(between, _ORDERS_GRID) and not is_spin:
            yield Fault(
                write.node,
                "this is initialised in the launch in which other blocks already use it",
                "initialise it before the launch, with cudaMemsetAsync or a kernel of its own",
                ((other.node, "block 1 may get here before block 0 has initialised it"),),
            )
            return


def _overwritten_early(trace: Trace, write: Access, others: list[Access]) -> Iterator[Fault]:
    if write.offset.flags & (THREAD | UNSURE) or not _is_one_thread(trace, write):
        return
    may_be_one_warp = (trace.block[0].value or WARP_SIZE) <= WARP_SIZE
    orders = (*_ORDERS_BLOCK, "warp", "shuffle") if may_be_one_warp else _ORDERS_BLOCK
    for read in others:
        if read.mode != "read" or read.offset is not write.offset or _is_one_thread(trace, read):
            continue
        between = _between(trace, read, write)
        is_sure = not flags_of(read.context.guards) & UNSURE
        if is_sure and between and not _has_barrier(between, orders):
            yield Fault(
                write.node,
                "one thread overwrites this while the rest of its block may not have read it",
                "put `__syncthreads()` between the two",
                ((read.node, "every thread reads it here"),),
            )
            return


def _updated_in_place(trace: Trace, write: Access, others: list[Access]) -> Iterator[Fault]:
    threads = [atoms for atoms in write.offset.parts if flags_of(atoms) & THREAD]
    if len(threads) != 1 or [atom.op for atom in threads[0]] != ["thread"]:
        return
    # Tests of parity and the like keep readers and writers apart.
    picks = (test for test in comparisons(write.context.guards) if test.flags & THREAD)
    is_picked = any(test.op == "==" or test.flags & DATA for test in picks)
    if is_picked or write.offset.flags & (BLOCK | UNSURE) != BLOCK:
        return
    step = write.offset.parts[threads[0]]
    for read in (other for other in others if other.mode == "read"):
        distance = subtract(read.offset, write.offset).value
        is_neighbour = distance and distance % step == 0 and abs(distance) <= _REACH * step
        if is_neighbour and not _has_barrier(trace.events, _ORDERS_GRID):
            yield Fault(
                write.node,
                "this overwrites an element that a neighbouring thread reads in the same launch",
                "write the result to a second array",
                ((read.node, "the neighbour, which may be in another block, reads it here"),),
            )
            return


def _early_ticket(trace: Trace, ticket: Access, accesses: list[Access]) -> Iterator[Fault]:
    if not _is_one_thread(trace, ticket) or not _decides_a_branch(trace, ticket):
        return
    position = accesses.index(ticket)
    read_later = {access.base for access in accesses[position:] if access.mode == "read"}
    for store in reversed(accesses[:position]):
        if store.mode != "write" or store.base not in read_later:
            continue
        between = _between(trace, store, ticket)
        if not _has_barrier(between, _ORDERS_GRID):
            missing = "`__threadfence()`"
        elif not _is_one_thread(trace, store) and not _has_barrier(between, _ORDERS_BLOCK):
            missing = "`__syncthreads()`"
        else:
            continue
        yield Fault(
            ticket.node,
            "the block signals that it is done before its results are visible to the last block",
            f"put {missing} between the stores and the atomic",
            ((store.node, "this store may not have happened yet"),),
        )
        return


def _decides_a_branch(trace: Trace, ticket: Access) -> bool:
    conditions = [branch.condition for branch in trace.all(Branch)]
    stored = [trace.stored[term] for term in walk(*conditions) if term in trace.stored]
    tickets = (term for term in walk(*conditions, *stored) if term.op == "atomic")
    return any(ticket.base in walk(term.args[0]) for term in tickets)


def _is_one_thread(trace: Trace, access: Access) -> bool:
    guards = (guard for guard in access.context.guards if not guard.flags & DATA)
    sides = (side for guard in guards if guard.op == "==" for side in guard.args)
    fixed = {axis_of(atom)[0] for side in sides for atom in atoms_of(side) if atom.op == "thread"}
    return fixed >= {axis for axis, size in zip("xyz", trace.block, strict=True) if size is not ONE}


def _is_first_block_only(trace: Trace, access: Access) -> bool:
    tests = (guard for guard in access.context.guards if guard.flags & BLOCK and guard.op != "or")
    parts = (atoms for test in tests for side in test.args for atoms in side.parts)
    blocks = (atoms for atoms in parts if any(atom.op == "block" for atom in atoms))
    return any(trace.ranges(access).most(polynomial({atoms: 1})) == 0 for atoms in blocks)


def _between(trace: Trace, first: Event, second: Event) -> list[Event]:
    """From `first` up to `second`: empty if `second` comes first, or is in the other arm."""
    from_first = {guard for guard in first.context.guards if not guard.flags & (THREAD | BLOCK)}
    if any(negate(guard) in from_first for guard in second.context.guards):
        return []
    return trace.between(first, second)


def _has_barrier(events: list[Event], scopes: tuple[str, ...]) -> bool:
    return any(isinstance(event, Barrier) and event.scope in scopes for event in events)
