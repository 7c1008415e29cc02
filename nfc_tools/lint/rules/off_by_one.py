"""A bound lets an index reach the length of the array, or is no bound at all.

The rule finds `i <= n` as a guard, or `i > n` as an exit, where `n` is an array's length, a row's
width or the count that the grid was sized for. It also finds an index used as a condition with the
comparison left out, a loop limit rounded with `& ~K` where `K + 1` is no power of two, and
`x[i - 1]` where nothing keeps `i` from being 0.

Wrong:

```cuda
__global__ void fill(float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i > n) return;  // <- here
  out[i] = 1.f;
}
```

Right:

```cuda
__global__ void fill(float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  out[i] = 1.f;
}
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import negate, substitute
from nfc_tools.lint.analysis.events import Access, Event, Invocation, Repeat, Subscript, TruthTest
from nfc_tools.lint.analysis.shapes import (
    allocated_bytes,
    given_for,
    name_of,
    rounded_up,
    scale_within,
    sizes_in,
    where_written,
)
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    DATA,
    ONE,
    RUNTIME,
    THREAD,
    TRIP,
    UNSURE,
    VARIES,
    ZERO,
    Term,
    atoms_of,
    multiply,
    subtract,
    walk,
    without,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault, site
from nfc_tools.source.model import Variable

_COUNT_NAME = re.compile(r"[nN]|n_?[a-z]+s|num\w*|\w*(?:size|count|len|length|numel)|rows|cols")
# Running totals have one entry more than the count.
_ONE_LONGER = re.compile(r"^cu_|cum|offset|ind_?ptr|row_?ptr|prefix", re.IGNORECASE)
_HELP = "the last valid index is one less: use `<` to go on, or `>=` to leave"


def check(trace: Trace) -> Iterator[Fault]:
    if not trace.on_device:
        return
    for subscript in trace.all(Subscript):
        # With plain numbers, array-overrun names the thread.
        if subscript.length.value and not subscript.index.flags & RUNTIME:
            continue
        for guard in subscript.context.guards:
            if guard.op == "<=" and guard.args == (subscript.index, subscript.length):
                yield _inclusive(trace, subscript, guard)
    for access in trace.global_accesses:
        for guard in access.context.guards:
            if guard.op == "<=" and _reaches_extent(trace, access, *guard.args):
                yield _inclusive(trace, access, guard)
        if _is_before_start(trace, access):
            place = site(access)
            message = f"thread 0 takes an index below 0 in {trace.file.quote(place)}"
            yield Fault(place, message, "test the lower bound too", cause=access.base.label)
    for test in trace.all(TruthTest):
        is_arithmetic = all(atom.op not in ("<", "<=", "==", "!=") for atom in atoms_of(test.term))
        is_thread_sum = all(atom.op == "thread" for atom in atoms_of(test.term))
        if (
            test.term.flags & BLOCK
            and test.term.flags & (THREAD | TRIP)
            and is_arithmetic
            and not is_thread_sum
        ):
            message = f"the index {trace.file.quote(test.node)} is used as a condition"
            yield Fault(test.node, message, "compare it with the size")
    for loop in trace.all(Repeat):
        for term in walk(loop.condition):
            mask = term.args[1].value if term.op == "&" else None
            if mask and mask < 0 and (-mask).bit_count() != 1:
                message = f"`& ~{~mask}` clears a bit, and does not round down to a multiple"
                advice = "to round down to a multiple of K, use `& ~(K - 1)`"
                place = where_written(trace, term) or loop.node
                yield Fault(place, message, advice, ((loop.node, "it limits this loop"),))


def _is_before_start(trace: Trace, access: Access) -> bool:
    """Whether the grid's first thread gets here, and reaches back from the start of an argument."""
    offset, label = access.offset, access.base.label
    is_argument = trace.function.side == "kernel" and isinstance(label, Variable)
    if not is_argument or offset.flags & (THREAD | DATA | UNSURE) != THREAD:
        return False
    if all(coefficient > 0 for coefficient in offset.parts.values()):
        return False
    guards = trace.own_guards(access)
    origin = {
        term: ZERO for term in walk(offset, *guards) if term.op in ("thread", "block", "trip")
    }
    first = substitute(offset, origin, VARIES)
    if not first.parts or any(k > 0 for k in first.parts.values()) or sizes_in(first):
        return False
    # The launcher may hand over the inside of a padded array.
    if trace.launch and any(value.term.op == "pointer" for value in trace.launch.arguments):
        return False
    left = [substitute(guard, origin, VARIES) for guard in guards]
    is_bounded = any(guard.flags & THREAD and guard.flags & RUNTIME for guard in guards)
    return is_bounded and all(
        each is ONE or (each.op == "<" and each.args[0] is ZERO and not each.flags & UNSURE)
        for each in left
    )


def _reaches_extent(trace: Trace, access: Access, index: Term, limit: Term) -> bool:
    if index.flags & VARIES and _is_length(trace, access, index, limit):
        return True
    if (
        not index.flags & VARIES
        or index.flags & (DATA | THREAD) == DATA
        or limit.flags & VARIES
        or not limit.flags
    ):
        return False
    # A window from `-r` to `r` takes in both ends.
    if _ONE_LONGER.search(name_of(access.base)) or limit in atoms_of(index):
        return False
    scale = scale_within(access.offset, index)
    if not scale or () in index.parts or () in limit.parts or access.offset.parts.get((), 0) < 0:
        return False
    if any(
        test.op != "<="
        and limit in test.args
        and test.flags & VARIES
        and (index in test.args or (test.op == "<" and scale_within(test.args[0], index) is ONE))
        for test in access.context.guards
    ):
        return False
    # The start of a range may be at the end, where its length is tested too.
    if any(subtract(limit, index) in test.args for test in access.context.guards):
        return False
    is_row_width = any(
        limit in atoms and len(atoms) > 1 and (limit,) != atoms for atoms in access.offset.parts
    )
    if is_row_width and limit not in atoms_of(scale):
        # A row of `limit + 1` leaves a part for the 1.
        rows = (without(atoms, (limit,)) for atoms in access.offset.parts)
        return (limit,) not in access.offset.parts and not any(
            each in access.offset.parts for each in rows
        )
    if trace.launch and index.flags & BLOCK:
        counts = [_covered(extent) for extent in trace.launch.grid]
        if any(limit in walk(count) for count in counts):
            whole = multiply(limit, index.args[1]) if index.op == "/" else limit
            return whole in counts or limit in counts
    # Offsets and histograms have one entry more than the count, and are mostly integers.
    is_count = bool(_COUNT_NAME.fullmatch(name_of(limit)))
    return bool(index.flags & THREAD) and access.type.kind != "int" and is_count


def _is_length(trace: Trace, access: Access, index: Term, limit: Term) -> bool:
    """Whether the launcher allocates or clears that many elements of the array."""
    host, array = trace.runs.launchers.get(trace.launch), given_for(trace, access.base)
    if not host or not array or access.offset is not multiply(index, access.size):
        return False
    calls = (each for each in host.all(Invocation) if each.name.startswith("cudaMemset"))
    lengths = [call.result.args[2:3] for call in calls if call.result.args[:1] == (array,)]
    lengths.append(allocated_bytes(array))
    is_retested = any(
        test.op != "<=" and limit in test.args and index in test.args
        for test in access.context.guards
    )
    return (multiply(limit, access.size),) in lengths and not is_retested


def _covered(extent: Term) -> Term:
    """The count that a grid's extent is worked out from, whether or not it is then clamped."""
    sized = [each for each in extent.args if each.flags] if extent.op == "min" else [extent]
    return (rounded_up(sized[0]) or sized)[0] if sized else extent


def _inclusive(trace: Trace, access: Event, guard: Term) -> Fault:
    test = where_written(trace, guard, negate(guard)) or access.node
    note = (site(access), "this can then be one past the end")
    return Fault(test, "this test lets the index equal the length", _HELP, (note,))
