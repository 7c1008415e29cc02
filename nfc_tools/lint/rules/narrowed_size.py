"""A 64-bit size is silently cut to 32 bits.

The rule warns where a launcher takes a 64-bit count of elements, sizes its grid for it, and hands
it to a 32-bit parameter; and where it cuts a size that it has checked, or that of a whole tensor,
and its kernel widens it again. In a kernel it finds a 32-bit grid-stride loop over a 64-bit count,
and a thread's number or a row's 64-bit offset kept in 32 bits. Under a launcher that checks its
sizes and returns a status, any size that is cut with no range check is a warning. Elsewhere it is
advice, unless it is cast.

Wrong:

```cuda
__global__ void fill(float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 1.f;
}
void launch(float* out, size_t count) {
  fill<<<(count + 255) / 256, 256>>>(out, count);  // <- here
}
```

Right:

```cuda
__global__ void fill(float* out, size_t n) {
  size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 1.f;
}
void launch(float* out, size_t count) {
  fill<<<(count + 255) / 256, 256>>>(out, count);
}
```
"""

import re
from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import ORDERINGS, compared
from nfc_tools.lint.analysis.events import (
    Branch,
    KernelLaunch,
    Narrowing,
    Product,
    Repeat,
    space_of,
)
from nfc_tools.lint.analysis.naming import BATCH, is_few
from nfc_tools.lint.analysis.promises import (
    fits_an_index,
    is_capped_at_run_time,
    is_validated,
    vouches,
)
from nfc_tools.lint.analysis.ranges import INT_MAX
from nfc_tools.lint.analysis.shapes import (
    is_given,
    name_of,
    rounded_up,
    scale_within,
    sizes_in,
    wide_arguments,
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
    Term,
    atoms_of,
    flags_of,
    multiply,
    polynomial,
    remembered,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault

# What grows with a whole tensor, and not with one of its extents.
_WHOLE = re.compile(r"^numel$|^n?bytes$|total|batch_stride|stride_batch", re.IGNORECASE)
_NO_SIZE = re.compile(r"(?:seed|hash|mask|flags?|key|bits|salt|value|epoch|axis|dim|rank|^k)$")
_OFFSETS = re.compile(r"offset|start|begin|bound|_?ptr$|prefix|^cu_", re.IGNORECASE)
_WIDEST_ELEMENT = 16
_STRIDE = re.compile(r"stride|pitch|^ld\w?$", re.IGNORECASE)
_SIZE = re.compile(r"numel|size|bytes|stride|count|elem|len|total|^n[be]?$|^num", re.IGNORECASE)


def check(trace: Trace) -> Iterator[Fault]:
    yield from _narrow_counters(trace)
    yield from _narrow_cursors(trace)
    for cut in trace.all(Narrowing):
        term = cut.value.term
        if cut.how == "cast" and not (vouches(trace) and _is_handed_over(trace, cut)):
            continue
        is_count = _is_meant_wide(trace, cut)
        if (is_count or _is_size(term)) and _may_not_fit(trace, cut):
            yield Fault(
                cut.node,
                f"the 64-bit size {trace.file.quote(cut.node)} is cut to 32 bits",
                "keep it in a 64-bit type, or check its range first",
                severity="warning" if is_count else "advice",
            )


def _is_meant_wide(trace: Trace, cut: Narrowing) -> bool:
    term = cut.value.term
    if term.op == "symbol" and term in _element_counts(trace) and not BATCH.search(name_of(term)):
        return True
    is_whole = is_validated(trace, cut, term) or _WHOLE.search(name_of(term))
    if is_whole and _is_widened_again(trace, term):
        return True
    is_offset = term.op == "load" and _OFFSETS.search(name_of(term))
    # What is left after a block's start is as large as the whole, in the first block.
    whole = polynomial(
        {atoms: k for atoms, k in term.parts.items() if k > 0 or not flags_of(atoms) & BLOCK}
    )
    if vouches(trace) and (is_offset or _is_any_size(trace, whole)):
        return True
    return _is_row_offset(trace, cut) or _is_element_number(trace, cut)


def _may_not_fit(trace: Trace, cut: Narrowing) -> bool:
    """A launcher may check a size after it has cut it, but ahead of its use."""
    term = cut.value.term
    launches = [each for each in trace.all(KernelLaunch) if trace.is_before(cut, each)]
    use = (*launches, cut)[0]
    # A limit on a product is one on each factor.
    limited = (
        test.args[0]
        for test in use.context.guards
        if test.op in ORDERINGS and 0 < (test.args[1].value or 0) <= INT_MAX
    )
    if (
        cut.is_checked
        or is_capped_at_run_time(use, term)
        or any(term in each.args for each in limited if each.op == "sum")
    ):
        return False
    return all(
        trace.ranges(event).most(term) > 2 * INT_MAX + 1
        and not fits_an_index(event, sizes_in(term))
        for event in (cut, *launches[:1])
    )


def _is_handed_over(trace: Trace, cut: Narrowing) -> bool:
    given = (value for launch in trace.all(KernelLaunch) for value in launch.arguments)
    return any(value.narrowing is cut and value.term is cut.value.term for value in given)


def _is_any_size(trace: Trace, term: Term) -> bool:
    """Whether the caller chooses it, and nothing but a change of unit has made it smaller."""
    if term.flags & (VARIES | UNSURE):
        return False
    if term.op == "/":
        return 0 < (term.args[1].value or 0) <= _WIDEST_ELEMENT and _is_any_size(
            trace, term.args[0]
        )
    sizes = atoms_of(term)
    is_plain = all(each.op in ("symbol", "field", "load", "after") for each in sizes)
    is_plain = is_plain and not any(_NO_SIZE.search(name_of(each)) for each in sizes)
    is_growing = all(k > 0 for atoms, k in term.parts.items() if atoms)
    return (
        bool(sizes) and is_plain and is_growing and not all(is_few(trace, each) for each in sizes)
    )


def _is_element_number(trace: Trace, cut: Narrowing) -> bool:
    """A thread's number is worked out in 64 bits, cut, and compared with a 64-bit count."""
    term = cut.value.term
    if term.flags & (BLOCK | DATA) != BLOCK or term.op != "sum" or cut.offsets is None:
        return False
    forks: list[Branch | Repeat] = [*trace.all(Branch), *trace.all(Repeat)]
    sides = compared(fork.condition for fork in forks)
    limits = {limit for index, limit in sides if index.flags & BLOCK and scale_within(term, index)}
    counts = limits & wide_arguments(trace)
    return any(
        trace.ranges(cut).most(each) > INT_MAX and not is_few(trace, each) for each in counts
    )


def _narrow_counters(trace: Trace) -> Iterator[Fault]:
    """A grid-stride loop over a 64-bit count, whose index wraps before it gets there."""
    wide = wide_arguments(trace) if trace.strided_loops else set()
    counts = {each for each in wide if not is_few(trace, each)}
    for loop in trace.strided_loops:
        test = loop.condition
        if (
            test.op != "<"
            or test.args[1] not in counts
            or trace.ranges(loop).most(test.args[1]) <= INT_MAX
        ):
            continue
        for variable, (first, _) in loop.strides.items():
            is_index = first.term.flags & THREAD and scale_within(test.args[0], first.term)
            if is_index and first.type.kind == "int" and first.type.size == 4:
                message = f"`{variable.name}` has 32 bits, but counts up to a 64-bit size"
                yield Fault(variable, message, "give it a 64-bit type", cause=test.args[1])


def _narrow_cursors(trace: Trace) -> Iterator[Fault]:
    """An offset that moves on by a row for each of a 64-bit number of rows."""
    for loop in trace.all(Repeat) if trace.launch and vouches(trace) else ():
        if loop.condition.op != "<" or loop.condition.args[1] not in wide_arguments(trace):
            continue
        for variable, (first, step) in loop.strides.items():
            moved = multiply(step, loop.counter)
            is_narrow = first.type.kind == "int" and first.type.size == 4 and is_given(step)
            uses = (each for each in trace.global_accesses if scale_within(each.offset, moved))
            if is_narrow and any(trace.ranges(each).most(moved) > 2 * INT_MAX for each in uses):
                message = f"`{variable.name}` has 32 bits, but moves over a 64-bit number of rows"
                yield Fault(variable, message, "give it a 64-bit type")


def _is_row_offset(trace: Trace, cut: Narrowing) -> bool:
    """`int start = row * stride` with a 64-bit stride, or such an offset passed as an `int`."""
    if cut.offsets is None or space_of(cut.offsets) != "global":
        return False
    for atoms in cut.value.term.parts:
        has_stride = any(_STRIDE.search(name_of(atom)) for atom in atoms)
        is_passed = cut.how == "argument" and any(atom.flags == RUNTIME for atom in atoms)
        is_spread = flags_of(atoms) & (BLOCK | TRIP * is_passed)
        if (
            is_spread
            and (has_stride or is_passed)
            and not any(is_few(trace, each) for each in atoms)
        ):
            return True
    return False


@remembered
def _element_counts(trace: Trace) -> list[Term]:
    """What one-dimensional grids are sized for."""
    grids = (launch.grid for launch in trace.all(KernelLaunch))
    return [found[0] for x, y, z in grids if y is z is ONE and (found := rounded_up(x))]


def _is_widened_again(trace: Trace, size: Term) -> bool:
    """Whether a kernel that is launched here goes on to compute with the size in 64 bits."""
    runs = [run for launch in trace.all(KernelLaunch) for run in trace.kernel_traces(launch)]
    wide = (product for run in runs for product in run.all(Product) if product.size == 8)
    loops = (loop for run in runs for loop in run.strided_loops if size in loop.condition.args)
    counters = (first for loop in loops for first, _ in loop.strides.values())
    is_factor = any(size in (product.left.term, product.right.term) for product in wide)
    return is_factor or any(each.type.size == 8 for each in counters)


def _is_size(term: Term) -> bool:
    return any(
        _SIZE.search(name_of(each)) for each in walk(term, stop=("load", "call", "%", "min"))
    )
