"""Accesses to global memory that nothing orders, mostly between blocks.

`__syncthreads()` orders one block only. The rule finds these forms:

- threads or blocks update one word, or count into bins, without an atomic;
- a block reads the partial results, the total or the marks that others write in the same launch;
- threads of one block exchange values with no barrier in between;
- a word is initialised in the launch in which other blocks update or read it;
- a block takes its ticket in the last-block idiom before all its threads have stored and fenced;
- one thread overwrites a word that other threads may not have read yet;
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

from collections import defaultdict
from collections.abc import Callable, Iterator

from nfc_tools.lint.analysis.algebra import ORDERINGS, comparisons, settled
from nfc_tools.lint.analysis.events import Access, Branch, Repeat
from nfc_tools.lint.analysis.ordering import (
    ORDERS_BLOCK,
    ORDERS_GRID,
    between,
    blocks_in,
    counts_into_bins,
    goes_on_from_old,
    has_barrier,
    has_blocks,
    is_first_block_only,
    is_first_of_its_blocks,
    is_one_thread,
)
from nfc_tools.lint.analysis.promises import vouches
from nfc_tools.lint.analysis.races import races_among
from nfc_tools.lint.analysis.sampling import WARP_SIZE
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    ONE,
    RUNTIME,
    THREAD,
    TRIP,
    UNSURE,
    Term,
    atoms_of,
    flags_of,
    polynomial,
    subtract,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.analysis.trials import leaves_of
from nfc_tools.lint.rule import Fault

# Given an access, and others to the same array.
_Form = Callable[[Trace, Access, list[Access]], Iterator[Fault]]

_REACH = 8
_SECOND_LAUNCH = "finish in a second launch, or let the last block do it"
# A write is compared with this many accesses to its array, on either side.
_WINDOW = 32


def check(trace: Trace) -> Iterator[Fault]:
    if trace.function.side != "kernel":
        return
    accesses = trace.global_accesses
    fields: dict[Term, dict[str, None]] = defaultdict(dict)
    for access in accesses:
        fields[access.base][access.field] = None
    by_base: dict[tuple[Term, str], list[Access]] = defaultdict(list)
    for access in accesses:
        # A whole struct takes in each of its fields.
        for field in (access.field,) if access.field else fields[access.base]:
            by_base[access.base, field].append(access)
    exchanged = {each for group in by_base.values() for each in _exchanges(trace, group)}
    for race in races_among(trace, exchanged):
        if race.first.mode != race.second.mode and not race.collision.is_within_warp:
            yield race.fault("no barrier", "put `__syncthreads()` between the two")
    forms: dict[str, list[_Form]] = {"write": [_overwritten_early]}
    forms["write"] += [_initialised_in_launch] * has_blocks(trace)
    # Locks, tickets and code that is not seen may order anything.
    if not has_barrier(trace.events, ORDERS_GRID):
        forms["write"].append(_updated_in_place)
        if all(
            term.op != "atomic" for term in walk(*(each.condition for each in trace.all(Repeat)))
        ):
            forms["write"] += [_lost_update, _gathered_early, _scattered_early]
            forms["atomic"] = [_read_too_soon, _scattered_early]
    for group in by_base.values():
        for at, access in enumerate(group):
            others = group[max(at - _WINDOW, 0) : at] + group[at + 1 : at + _WINDOW]
            for form in forms.get(access.mode, ()):
                yield from form(trace, access, others)
    for atomic in (access for access in accesses if access.mode == "atomic"):
        yield from _early_ticket(trace, atomic, accesses)


def _exchanges(trace: Trace, group: list[Access]) -> list[Access]:
    """The accesses to an array, if threads may read in it what others write."""
    # A stride that is a number may stand for a block size that is not known.
    unclear = DATA | UNSURE | TRIP * (not all(extent.value for extent in trace.block))
    clear = [each for each in group if not each.offset.flags & unclear and each.mode != "atomic"]
    written, read = (
        {_start(each.offset) for each in clear if each.mode == mode} for mode in ("write", "read")
    )
    distances = ((one, subtract(one, other)) for one in written for other in read)
    is_exchanged = len(written) * len(read) <= _WINDOW**2 and any(
        distance.flags & (THREAD | BLOCK) == THREAD
        or (distance.flags == TRIP and one.flags & THREAD)
        for one, distance in distances
    )
    return clear if is_exchanged else []


def _start(offset: Term) -> Term:
    """Without its constant, and without the steps of loops."""
    steps = (atoms for atoms in offset.parts if all(atom.op != "trip" for atom in atoms))
    return polynomial({atoms: offset.parts[atoms] for atoms in steps if atoms})


def _lost_update(trace: Trace, write: Access, others: list[Access]) -> Iterator[Fault]:
    """`out[i] += x`, where those that bring different `x` share an `i`."""
    if (
        not (goes_on_from_old(write) or _is_tested_first(write))
        or flags_of((write.base, write.offset, *write.context.guards)) & UNSURE
    ):
        return
    if write.offset.flags & DATA:
        who = "threads that meet in one bin" if counts_into_bins(write) else ""
    else:
        guards = write.context.guards[: -1 if _is_tested_first(write) else None]
        picks = [guard for guard in guards if not _is_bounds_test(guard)]
        deciding = (write.base, write.offset, *picks)
        ops = {term.op for term in walk(*deciding)}
        is_shared_by_blocks = ("block" not in ops and has_blocks(trace)) or (
            vouches(trace) and blocks_in(write.value) - blocks_in(*deciding)
        )
        if is_shared_by_blocks and not _is_ticketed(trace, *deciding):
            who = "blocks"
        else:
            who = "threads" if "thread" not in ops and write.value.flags & THREAD else ""
    if who:
        message = f"{who} update this at once, and all but one update can be lost"
        yield Fault(write.node, message, "use an atomic, such as `atomicAdd`")


def _is_ticketed(trace: Trace, *deciding: Term) -> bool:
    """A ticket, also one that is handed round in shared memory, picks one block."""
    return any(term.op == "atomic" or term in trace.stored for term in walk(*deciding))


def _is_tested_first(write: Access) -> bool:
    """`if (x > *best) *best = x`."""
    test = write.context.guards[-1] if write.context.guards else None
    if test is None or test.op not in ORDERINGS or write.value not in test.args:
        return False
    return any(
        side.op == "load" and side.args[0].args == (write.base, write.offset) for side in test.args
    )


def _read_too_soon(trace: Trace, update: Access, others: list[Access]) -> Iterator[Fault]:
    """All blocks add to a total, and go on to use it."""
    if (update.offset.flags | update.base.flags) & (BLOCK | DATA | UNSURE) or not has_blocks(trace):
        return
    for read in (each for each in others if each.mode == "read" and each.offset is update.offset):
        is_ticketed = _is_ticketed(trace, *read.context.guards)
        is_later = between(trace, update, read) and not set(update.context.loops) & set(
            read.context.loops
        )
        if is_later and not is_ticketed and not read.type.is_volatile:
            message = "this reads a total that other blocks may still be adding to"
            yield Fault(read.node, message, _SECOND_LAUNCH, ((update.node, "they add to it here"),))
            return


def _is_bounds_test(guard: Term) -> bool:
    """Or a threshold on the data, which any number of threads may pass."""
    is_threshold = (
        guard.op in ORDERINGS
        and any(side.op == "load" for side in guard.args)
        and any(not side.flags for side in guard.args)
    )
    return is_threshold or (
        guard.op == "<" and guard.args[1].flags & (RUNTIME | THREAD | BLOCK) == RUNTIME
    )


def _gathered_early(trace: Trace, write: Access, others: list[Access]) -> Iterator[Fault]:
    """Each block writes its slot, and then some block runs over all the slots."""
    blocks = [atom for atom in atoms_of(write.offset) if atom.op == "block"]
    if len(blocks) != 1 or write.offset.flags & (THREAD | TRIP | DATA | UNSURE):
        return
    for read in (each for each in others if each.mode == "read"):
        is_sweep = read.offset.flags & (THREAD | TRIP) and not read.offset.flags & (
            BLOCK | DATA | UNSURE
        )
        limits = {term.op for term in walk(*read.context.guards)}
        is_over_blocks = "grid_size" in limits or is_first_block_only(trace, read)
        if is_sweep and is_over_blocks and "atomic" not in limits and between(trace, write, read):
            yield Fault(
                read.node,
                "this reads the results of other blocks, which may not have run yet",
                _SECOND_LAUNCH,
                ((write.node, "each block writes its result here"),),
            )
            return


def _scattered_early(trace: Trace, write: Access, others: list[Access]) -> Iterator[Fault]:
    """Two phases with a block's barrier between them, of which one goes anywhere in the array."""
    for read in (each for each in others if each.mode == "read" and not each.type.is_volatile):
        anywhere, own = (write, read) if write.offset.flags & DATA else (read, write)
        if not _goes_anywhere(anywhere) or own.offset.flags & (BLOCK | DATA | UNSURE) != BLOCK:
            continue
        events = between(trace, write, read)
        is_ticketed = any(term.op == "atomic" for term in walk(*read.context.guards))
        if has_barrier(events, ("block",)) and not is_ticketed:
            yield Fault(
                read.node,
                "this reads what other blocks write, but the barrier orders only its own block",
                _SECOND_LAUNCH,
                ((write.node, "they write it here"),),
            )
            return


def _goes_anywhere(access: Access) -> bool:
    """Whether a thread's own element of another array is all that picks the place."""
    leaves = leaves_of(access.offset)
    is_by_element = all(each.op == "load" and each.flags & THREAD for each in leaves)
    return bool(leaves) and is_by_element and access.offset.flags & (BLOCK | UNSURE) == BLOCK


def _initialised_in_launch(trace: Trace, write: Access, others: list[Access]) -> Iterator[Fault]:
    place = write.base.flags | write.offset.flags
    if place & (DATA | UNSURE) or write.value.flags & DATA:
        return
    is_own = place & BLOCK and not is_first_of_its_blocks(trace, write)
    guards = write.context.guards
    if any(guard.flags & DATA and guard.flags & (THREAD | BLOCK) for guard in guards):
        return
    # The launcher may use one block in just the case that initialises.
    if trace.launch and all(settled(extent, guards) is ONE for extent in trace.launch.grid):
        return
    is_one_block = is_first_block_only(trace, write)
    for other in others:
        is_same_word = (
            is_one_block and other.offset is write.offset and other.value is not write.value
        )
        may_meet = other.offset is write.offset or write.offset.flags & (THREAD | TRIP)
        may_meet = may_meet and other.size is write.size
        if is_own:
            is_same_word, may_meet = False, _goes_anywhere(other)
        elif place & BLOCK and other.offset is not write.offset:
            continue
        if not (is_same_word or (other.mode == "atomic" and may_meet)) or is_first_block_only(
            trace, other
        ):
            continue
        events = between(trace, write, other)
        is_spin = other.type.is_volatile and other.mode == "read"
        # A fence orders nothing unless the others then wait for a signal.
        signals = (each for each in events if isinstance(each, Access) and each is not write)
        has_signal = any(each.mode == "atomic" or each.type.is_volatile for each in signals)
        orders = ORDERS_GRID if has_signal else ("grid", "unknown")
        if events and not has_barrier(events, orders) and not is_spin:
            yield Fault(
                write.node,
                "this is initialised in the launch in which other blocks already use it",
                "initialise it before the launch, with cudaMemsetAsync or a kernel of its own",
                ((other.node, "block 1 may get here before block 0 has initialised it"),),
            )
            return


def _overwritten_early(trace: Trace, write: Access, others: list[Access]) -> Iterator[Fault]:
    if write.offset.flags & (THREAD | UNSURE) or not is_one_thread(trace, write):
        return
    may_be_one_warp = (trace.block[0].value or WARP_SIZE) <= WARP_SIZE
    orders = (*ORDERS_BLOCK, "warp", "shuffle") if may_be_one_warp else ORDERS_BLOCK
    for read in others:
        if read.mode != "read" or read.offset is not write.offset or is_one_thread(trace, read):
            continue
        events = between(trace, read, write)
        is_sure = not flags_of(read.context.guards) & UNSURE
        if is_sure and events and _is_read_by_other_blocks(trace, read, write):
            yield Fault(
                write.node,
                "this is overwritten while other blocks may not have read it",
                "write the new value in a later launch, or to another place",
                ((read.node, "every block reads it here"),),
            )
            return
        if is_sure and events and not has_barrier(events, orders):
            yield Fault(
                write.node,
                "one thread overwrites this while the rest of its block may not have read it",
                "put `__syncthreads()` between the two",
                ((read.node, "every thread reads it here"),),
            )
            return


def _is_read_by_other_blocks(trace: Trace, read: Access, write: Access) -> bool:
    if (write.offset.flags | write.base.flags) & (BLOCK | DATA) or not has_blocks(trace):
        return False
    # A flag that only ever takes one value may be read at any time.
    own = set(write.context.guards) - set(read.context.guards)
    is_new = bool(write.value.flags) and not flags_of(own) & (DATA | UNSURE)
    is_ordered = has_barrier(trace.between(None, write), ORDERS_GRID)
    is_ordered = is_ordered or is_first_block_only(trace, read)
    return is_new and is_first_block_only(trace, write) and not is_ordered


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
        if is_neighbour:
            yield Fault(
                write.node,
                "this overwrites an element that a neighbouring thread reads in the same launch",
                "write the result to a second array",
                ((read.node, "the neighbour, which may be in another block, reads it here"),),
            )
            return


def _early_ticket(trace: Trace, ticket: Access, accesses: list[Access]) -> Iterator[Fault]:
    if not is_one_thread(trace, ticket) or not _decides_a_branch(trace, ticket):
        return
    position = accesses.index(ticket)
    read_later = {access.base for access in accesses[position:] if access.mode == "read"}
    for store in reversed(accesses[:position]):
        if store.mode != "write" or store.base not in read_later:
            continue
        events = between(trace, store, ticket)
        if not has_barrier(events, ORDERS_GRID):
            missing = "`__threadfence()`"
        elif not is_one_thread(trace, store) and not has_barrier(events, ORDERS_BLOCK):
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
