"""A grid-stride loop is written as if each thread ran it once.

A `return` or `break` meant to skip one element drops all of the thread's later elements. And
advancing a pointer or an offset by an amount that depends on the index adds up from trip to trip.
Loop macros are followed. Leaving on a bounds test, or after recording a result, is not reported.

Wrong:

```cuda
__global__ void count(const int* bins, int* totals, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    if (bins[i] < 0) return;  // <- here
    atomicAdd(totals + bins[i], 1);
  }
}
```

Right:

```cuda
__global__ void count(const int* bins, int* totals, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    if (bins[i] < 0) continue;
    atomicAdd(totals + bins[i], 1);
  }
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.events import Access, Exit, Repeat, Update
from nfc_tools.lint.analysis.terms import DATA, UNSURE, Term, atoms_of, subtract, walk
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault
from nfc_tools.source.model import Loop


def check(trace: Trace) -> Iterator[Fault]:
    for loop in trace.strided_loops:
        for jump in trace.all(Exit):
            loops = jump.context.loops
            leaves = (
                loop in loops
                if jump.kind == "return"
                else jump.kind == "break" and loops[-1:] == (loop,)
            )
            if (
                leaves
                and jump.context.calls == loop.context.calls
                and _skips_one_element(trace, loop, jump)
            ):
                yield Fault(
                    jump.node,
                    f"this `{jump.kind}` also drops the thread's later elements",
                    "use `continue` to skip one element",
                    ((loop.node, "the grid-stride loop"),),
                )
        for update in trace.all(Update):
            variable = update.variable
            if update.context.loops[-1] is loop and _piles_up(trace, loop, update):
                yield Fault(
                    update.node,
                    f"`{variable.name}` keeps this offset on the next trip of the grid-stride loop",
                    "keep the sum in a variable that is declared inside the loop",
                    cause=loop.node,
                )


def _piles_up(trace: Trace, loop: Repeat, update: Update) -> bool:
    """Whether an address that outlives the trip is moved by an amount that the index gives."""
    if update.context.calls != loop.context.calls or loop.counter not in walk(update.amount):
        return False
    assert isinstance(loop.node, Loop)
    variable = update.variable
    if variable in loop.node.effects:
        return False
    if variable.type.kind != "int" or update.amount.flags & (DATA | UNSURE):
        return variable.type.kind == "pointer"
    return any(
        term.op == "carried" and subtract(last, term) is update.amount
        for access in trace.global_accesses
        for term in atoms_of(access.offset)
        if (last := trace.next_trip.get(term))
    )


def _skips_one_element(trace: Trace, loop: Repeat, jump: Exit) -> bool:
    tests = jump.context.guards[len(loop.context.guards) :]
    last = tests[-1:] if jump.kind == "break" else tests
    if not any(_differs_by_element(loop, term) for term in walk(*last)) or _is_in_switch(
        trace, jump
    ):
        return False
    # A search that has found its answer, or an error, records that before it leaves.
    stores = (each for each in trace.global_accesses if each.mode != "read")
    return not any(_records_result(store, jump, loop) for store in stores)


def _differs_by_element(loop: Repeat, term: Term) -> bool:
    # `i - i / n * n` is a remainder too.
    subtracted = (atom for atoms, k in term.parts.items() if k < 0 for atom in atoms)
    if any(atom.op == "/" and loop.counter in walk(atom) for atom in subtracted):
        return True
    return term.op in ("load", "%") and loop.counter in walk(term.args[0])


def _records_result(store: Access, jump: Exit, loop: Repeat) -> bool:
    return store.context.guards == jump.context.guards and loop.counter not in walk(store.offset)


def _is_in_switch(trace: Trace, jump: Exit) -> bool:
    return (
        jump.kind == "break"
        and jump.context.guards[-1].op in ("==", "!=")
        and "switch" in trace.file.text(jump.context.loops[-1].node)
    )
