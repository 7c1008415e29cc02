"""A value that was never set reaches global memory.

The rule finds a kernel that accumulates into memory fresh from `cudaMalloc` or `torch::empty`, or
into shared memory that it has not cleared; a read of a shared element that no thread writes; and a
local variable, struct or array that is not set on some path.

That path must depend on the data or on a bounds test, and the store must not be guarded by a
related test. An array that is filled by a helper, by CUB or by inline assembly counts as set.

Wrong:

```cuda
__global__ void gather(const float* table, const int* ids, float* out) {
  float value;  // <- here
  if (ids[threadIdx.x] >= 0) value = table[ids[threadIdx.x]];
  out[threadIdx.x] = value;
}
```

Right:

```cuda
__global__ void gather(const float* table, const int* ids, float* out) {
  float value = 0.f;
  if (ids[threadIdx.x] >= 0) value = table[ids[threadIdx.x]];
  out[threadIdx.x] = value;
}
```
"""

import re
from collections.abc import Iterable, Iterator

from nfc_tools.lint.analysis.algebra import comparisons
from nfc_tools.lint.analysis.events import Access, Declared, Invocation, KernelLaunch, Repeat
from nfc_tools.lint.analysis.promises import vouches
from nfc_tools.lint.analysis.shapes import (
    DEVICE_ALLOCATORS,
    fields_of,
    is_allocated,
    name_of,
    sizes_in,
)
from nfc_tools.lint.analysis.terms import DATA, RUNTIME, THREAD, UNSURE, Term, walk
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.analysis.unset import unset_shared
from nfc_tools.lint.rule import Fault, site, span_of
from nfc_tools.source.model import Span, Variable

_EMPTY = re.compile(r"(?:at|torch|paddle)::empty(?:_like)?|new_empty")
_LOOKS_ONLY = re.compile(r"(?:mutable_)?data(?:_ptr)?|size|stride|numel|scalar_type|options|device")
# What these give does not show which of their inputs were used.
_HIDING = ("load", "result", "exchange", "reduce", "call", "atomic", "field", "with", "pointer")


def check(trace: Trace) -> Iterator[Fault]:
    if trace.on_device:
        yield from _unset_locals(trace)
        yield from _unset_shared(trace)
    else:
        yield from _fresh_allocations(trace)


def _unset_shared(trace: Trace) -> Iterator[Fault]:
    for array, use, thread in unset_shared(trace):
        place = site(use)
        who = f"thread {thread} takes" if thread else "this takes"
        yield Fault(
            place,
            f"{who} a value from `{array.name}` that no thread has written",
            "clear the array first, or keep to the part that is written",
            ((array, "shared memory starts with any content"),),
        )


def _fresh_allocations(trace: Trace) -> Iterator[Fault]:
    # The work of a graph does not run in the order of the code.
    if any(call.name.startswith("cudaGraph") for call in trace.all(Invocation)):
        return
    fresh: dict[Term, Invocation] = {}
    for event in trace.events:
        if isinstance(event, KernelLaunch | Invocation):
            for position, address, what in _addresses(event) if fresh else ():
                allocation = fresh.get(_allocation(address))
                if allocation and (use := _accumulation(trace, event, position, address)):
                    yield Fault(
                        event.node,
                        f"the kernel adds to {what} {position + 1}, which was never initialised",
                        "clear it first, or allocate it as zeros",
                        (
                            (allocation.node, "it is allocated here"),
                            (use.node, "and added to here"),
                        ),
                    )
        if isinstance(event, Invocation | KernelLaunch) and not _LOOKS_ONLY.fullmatch(event.name):
            # Whatever else is given the memory may fill it.
            given = [each.term for each in event.arguments]
            given += [event.result] if isinstance(event, Invocation) else []
            for term in walk(*given) if fresh else ():
                # The call to `cudaMalloc` stands for its status, which any check may be given.
                if term.op == "result" and is_allocated(term):
                    fresh.pop(term.args[0], None)
                elif term.op == "call" and term.label not in DEVICE_ALLOCATORS:
                    fresh.pop(term, None)
        if isinstance(event, Invocation) and (
            event.name in DEVICE_ALLOCATORS or _EMPTY.fullmatch(event.name)
        ):
            fresh[event.result] = event


def _addresses(call: KernelLaunch | Invocation) -> Iterator[tuple[int, Term, str]]:
    for position, argument in enumerate(call.arguments):
        yield position, argument.term, "argument"
        for each in fields_of(argument) if isinstance(call, KernelLaunch) else ():
            yield position, each.term, "an array in argument"


def _allocation(address: Term) -> Term:
    """The call that an address came from, if it is the start of an allocation."""
    is_of_tensor = address.op == "call" and _LOOKS_ONLY.fullmatch(name_of(address)) and address.args
    return address.args[0] if is_allocated(address) or is_of_tensor else address


def _accumulation(
    trace: Trace, launch: KernelLaunch | Invocation, position: int, address: Term
) -> Access | None:
    """The kernel's first access through a parameter, if that goes on from the old value."""
    if isinstance(launch, Invocation):
        return _in_launcher(trace, launch, position)
    for run in trace.kernel_traces(launch)[:1]:
        parameters = run.function.definition.parameters[position : position + 1]
        accesses = [
            each
            for each in run.global_accesses
            if each.base.label in parameters or each.base is address
        ]
        if accesses and accesses[0].mode != "write":
            written = (each.value for each in accesses if each.mode == "write")
            is_sum = accesses[0].mode == "atomic" and "Exch" not in run.file.text(accesses[0].node)
            if is_sum or accesses[0].value in walk(*written, stop=("select",)):
                return accesses[0]
    return None


def _in_launcher(trace: Trace, call: Invocation, position: int) -> Access | None:
    """The same, where the first thing that a function does with a parameter is to launch on it."""
    for run in trace.runs.of_function.get(call.function, [])[:1]:
        for given in (each.value.term for each in run.all(Declared)[position : position + 1]):
            users = (each for each in run.events if isinstance(each, Invocation | KernelLaunch))
            first = next(
                (each for each in users if given in walk(*(a.term for a in each.arguments))), None
            )
            terms = [each.term for each in first.arguments] if first else []
            if isinstance(first, KernelLaunch) and given in terms:
                return _accumulation(run, first, terms.index(given), given)
    return None


def _unset_locals(trace: Trace) -> Iterator[Fault]:
    stores = [each for each in trace.global_accesses if each.mode != "read"]
    if not any(term.op == "undefined" for term in walk(*(store.value for store in stores))):
        return
    for store in stores:
        guards = trace.own_guards(store)
        # A count that was lost track of may be that of the elements that are set.
        if any(guard.flags & UNSURE for guard in guards):
            continue
        # After a shuffle, the thread that stores has values from those that do not.
        is_gathered = any(term.op == "exchange" for term in walk(store.value))
        unset = {term.label for term in walk(store.value) if term.op == "undefined"}
        for declared in (each for each in trace.all(Declared) if each.variable in unset):
            # What held before the variable was declared has no bearing on whether it is set.
            excluded = _subjects(set(guards) - set(declared.context.guards))
            excluded -= {term for term in excluded if term.op == "thread" and is_gathered}
            # A loop that stops at the same size may keep to the elements that are set.
            loops = [each for each in trace.between(declared, store) if isinstance(each, Repeat)]
            # So may one that stops at a count that an earlier loop has made.
            if any(term.op == "after" for term in walk(*(each.condition for each in loops))):
                continue
            excluded |= sizes_in(*(each.condition for each in loops))
            variable = declared.variable
            if _has_lost_initializer(trace, variable):
                continue
            if variable not in _unset(store.value, excluded, set(), is_strict=vouches(trace)):
                continue
            yield Fault(
                variable,
                f"`{variable.name}` is not set on every path, and then reaches global memory",
                "give it a value where it is declared",
                ((store.node, "it is stored here"),),
            )


def _has_lost_initializer(trace: Trace, variable: Variable) -> bool:
    """clang keeps a declaration whose initialiser it cannot parse."""
    span = span_of(variable)
    return trace.file.text(Span(span.path, span.end, span.end + 40)).lstrip().startswith("=")


def _unset(
    term: Term, excluded: frozenset[Term], seen: set[Term], *, is_strict: bool
) -> Iterator[Variable]:
    """The variables without a value that reach `term`, by tests unrelated to `excluded`.

    A search for the best element finds none among NaNs, which counts only if `is_strict`.
    """
    if term in seen or term.op in _HIDING:
        return
    seen.add(term)
    inputs = term.args[:1] if term.op == "element" else term.args
    if isinstance(term.label, Variable) and term.op == "undefined":
        yield term.label
    elif term.op == "select":
        condition, *arms = term.args
        subjects = _subjects([condition])
        is_open = condition.flags & DATA or condition.flags & (THREAD | RUNTIME) == THREAD | RUNTIME
        is_search = is_strict and {each.op for each in condition.args} == {"load", "carried"}
        if not is_search and (not is_open or condition.flags & UNSURE or subjects & excluded):
            return
        inputs, excluded = tuple(arms), excluded | subjects
    for each in inputs:
        yield from _unset(each, excluded, seen, is_strict=is_strict)


def _subjects(conditions: Iterable[Term]) -> frozenset[Term]:
    """The arrays and sizes that conditions look at, which stay the same from loop to loop."""
    found = set()
    for term in walk(*comparisons(conditions), stop=("load",)):
        if term.op == "load":
            found.add(term.args[0].args[0])
        elif term.op in ("symbol", "field", "thread"):
            found.add(term)
    return frozenset(found)
