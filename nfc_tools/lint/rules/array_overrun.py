"""A shared or local array is indexed past its end.

The index is worked out for the threads that the launch starts, and compared with the declared
length or, for `extern __shared__`, with the bytes that the launch provides. The finding names a
thread that goes past the end. With no launch in the file, only what a test lets through counts.

Wrong:

```cuda
__global__ void stage(const float* in, float* out) {
  __shared__ float tile[128];
  tile[threadIdx.x] = in[threadIdx.x];  // <- here
  __syncthreads();
  out[threadIdx.x] = tile[0];
}
void launch(const float* in, float* out) { stage<<<1, 256>>>(in, out); }
```

Right:

```cuda
__global__ void stage(const float* in, float* out) {
  __shared__ float tile[256];
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[0];
}
void launch(const float* in, float* out) { stage<<<1, 256>>>(in, out); }
```
"""

from collections.abc import Iterator
from contextlib import suppress
from math import gcd, inf

from nfc_tools.lint.analysis.algebra import apply, comparisons
from nfc_tools.lint.analysis.events import Access, KernelLaunch, Subscript, space_of
from nfc_tools.lint.analysis.promises import is_validated, vouches
from nfc_tools.lint.analysis.ranges import Ranges
from nfc_tools.lint.analysis.sampling import (
    DISTINCT_UNKNOWNS,
    Block,
    Sample,
    Scenario,
    counters_in,
)
from nfc_tools.lint.analysis.shapes import (
    has_unknown_constant,
    is_exact,
    is_given,
    sizes_in,
    where_set,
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
    axis_of,
    subtract,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.analysis.trials import Setting, Unknown, positions_in
from nfc_tools.lint.rule import Fault, called_from

_MAX_COUNTERS = 3
_MAX_TRIPS = 4096
_TRIAL_SIZES = (33, 128)
# Sizes for which an overrun of dynamic memory must show, both of them.
_SIZES = (Scenario(64, 64, 96), Scenario(64, 64, 128, spread=1))


def check(trace: Trace) -> Iterator[Fault]:
    for subscript in trace.all(Subscript) if trace.on_device else ():
        length = subscript.length.value
        # `&a[n]` is a valid address.
        if not length or space_of(subscript.base) == "global" or subscript.index.value == length:
            continue
        thread, index = _outside(trace, subscript, length) or ("", 0)
        # An inner index may be meant to walk on through the later rows.
        if thread and (subscript.is_outermost or 0 < index < 2 * length - 1):
            text = trace.file.quote(subscript.node)
            message = f"thread {thread} takes index {index} of {length} in {text}"
            advice = "test the index, or make the array larger"
            yield Fault(
                subscript.node, message, advice, called_from(subscript), cause=subscript.base
            )
        elif _is_clamped_to_length(trace, subscript, length):
            message = (
                f"the index in {trace.file.quote(subscript.node)} can equal the length of {length}"
            )
            yield Fault(
                subscript.node, message, "the last index is one less", called_from(subscript)
            )
        elif not thread and (most := _allowed_by_launch(trace, subscript)) >= length:
            message = (
                f"the launcher lets the index in {trace.file.quote(subscript.node)} reach {most}"
            )
            advice = f"keep it below the length of {length}, or make the array larger"
            yield Fault(
                subscript.node, message, advice, called_from(subscript), cause=subscript.base
            )
    if trace.launch:
        yield from _past_dynamic_size(trace, trace.launch)


def _outside(trace: Trace, subscript: Subscript, length: int) -> tuple[str, int] | None:
    """A thread for which the index is not in `range(length)`, and the index that it takes."""
    index = subscript.index
    if not is_exact(index):
        return None
    ranges = trace.ranges(subscript)
    low, high = ranges.of(index)
    guards = _deciding_guards(subscript) if low < 0 or high >= length else None
    if guards is None:
        return None
    threads = (term for term in walk(index) if term.op == "thread")
    widest = _widest_block(trace)
    is_block_known = all(
        axis_of(each)[1].value or (widest and axis_of(each)[0] == "x") for each in threads
    )
    is_limit_tested = high == length and Ranges().most(index) > high
    lasts = {counter: max(ranges.most(counter), 0) for counter in counters_in(index, *guards)}
    if len(lasts) > _MAX_COUNTERS or any(last > _MAX_TRIPS for last in lasts.values()):
        return None
    block = Block(trace, DISTINCT_UNKNOWNS, width=widest)
    trips = {counter: sorted({0, int(last) // 2, int(last)}) for counter, last in lasts.items()}
    sample = Sample(block, trips)
    indices = sample.column(index)
    for point in sample.where(guards):
        thread, taken = sample.threads[point], indices[point]
        exists = is_block_known or not any(thread) or (is_limit_tested and taken == length)
        if exists and not 0 <= taken < length:
            return block.describe(thread), taken
    return None


def _widest_block(trace: Trace) -> int:
    """The limit in a block size such as `min(width, 1024)`, if the width can reach it. Else 0."""
    launch = trace.launch
    if launch is None or launch.block[0].op != "min" or launch.block[1:] != (ONE, ONE):
        return 0
    limit = max(each.value or 0 for each in launch.block[0].args)
    is_free = not sizes_in(launch.block[0]) & sizes_in(
        *(g for g in launch.context.guards if g.op == "or")
    )
    is_plain = is_free and not has_unknown_constant(launch.block[0])
    return limit if is_plain and trace.ranges(launch).most(launch.block[0]) == limit else 0


def _is_clamped_to_length(trace: Trace, subscript: Subscript, length: int) -> bool:
    """An index from the data that is limited, but to one too many."""
    index = subscript.index
    if not index.flags & DATA or index.op == "sum" or index.flags & UNSURE:
        return False
    limits = [
        *subscript.context.guards,
        *(each for each in walk(index, stop=("load",)) if each.op == "min"),
    ]
    is_named = any(side.value == length for each in limits for side in each.args)
    is_excluded = any(guard.op == "!=" and index in guard.args for guard in limits)
    return is_named and not is_excluded and trace.ranges(subscript).most(index) == length


def _allowed_by_launch(trace: Trace, subscript: Subscript) -> int:
    """The most that the index can be, where that is set by a limit in the launcher. Else 0."""
    launch, index = trace.launch, subscript.index
    if launch is None or index.flags & (DATA | UNSURE | BLOCK):
        return 0
    own = trace.own_guards(subscript)
    used = positions_in(index)
    related = [
        g for g in own if not g.flags & BLOCK and (not g.flags & THREAD or used & positions_in(g))
    ]
    if index.op == "thread" and not related:
        limit = launch.block["xyz".index(axis_of(index)[0])]
    elif len(related) == 1 and related[0].op == "<":
        ahead = subtract(index, related[0].args[0])
        if ahead.value is None:
            return 0
        limit = add(related[0].args[1], ahead)
    else:
        return 0
    # Ranges do not see how cases exclude each other.
    cases = (guard for guard in launch.context.guards if guard.op == "or")
    if sizes_in(limit) & sizes_in(*cases) or any(term.op == "select" for term in walk(limit)):
        return 0
    # Nor how large a divisor is, in a block that is shaped to a budget of threads.
    if _has_unknown_divisor(limit):
        return 0
    most = trace.ranges(launch).most(limit)
    if most == inf and related and is_given(limit) and vouches(trace):
        return (subscript.length.value or 0) * bool(index.flags & TRIP)
    is_known = limit.flags & RUNTIME and most < inf and not has_unknown_constant(limit)
    # With one element a thread, the block may be what keeps the index small.
    return int(most) - 1 if is_known and (not related or index.flags & TRIP) else 0


def _deciding_guards(subscript: Subscript) -> list[Term] | None:
    """The guards that say which threads and trips get here, or None if that cannot be known."""
    used = {term for term in walk(subscript.index) if term.op in ("thread", "trip")}
    guards = []
    for guard in subscript.context.guards:
        if is_exact(guard):
            guards.append(guard)
            continue
        # A test against the size of the data lets all threads through in a full block.
        local_tests = (test for test in comparisons([guard]) if not test.flags & BLOCK)
        # Code under a test of an unknown template argument may be dead for this instance.
        if guard.flags & UNSURE or not guard.flags & RUNTIME or used & set(walk(*local_tests)):
            return None
    return guards


def _past_dynamic_size(trace: Trace, launch: KernelLaunch) -> Iterator[Fault]:
    provided = launch.configuration[2].term if len(launch.configuration) > 2 else ZERO
    for access in trace.all(Access):
        if access.base.op != "dynamic":
            continue
        thread = _beyond(trace, launch, access, provided) or _on_trial(trace, access, provided)
        if thread:
            yield Fault(
                launch.node,
                "the launch provides less shared memory than the kernel uses",
                "give the size in bytes, of every element that the kernel touches",
                (
                    (access.node, f"thread {thread} is past the end here"),
                    *where_set(trace, {provided: "the size"}),
                ),
            )
            return


def _has_unknown_divisor(size: Term) -> bool:
    return any(term.op == "/" and term.args[1].flags for term in walk(size))


def _on_trial(trace: Trace, access: Access, provided: Term) -> str | None:
    """Sizes that the launch does not count in may be tied to those that it does."""
    end = add(access.offset, access.size)
    # What is divided by, such as the device's warp size, is not the caller's to choose.
    is_divided = _has_unknown_divisor(provided)
    # Whatever the element type is, a count of elements is too few bytes.
    widths = ({term for term in walk(each) if term.op == "sizeof"} for each in (end, provided))
    is_open = bool(set.difference(*widths)) and gcd(*provided.parts.values()) > 1
    if end.flags & (DATA | UNSURE) or is_divided or is_open or not trace.launch:
        return None
    if not is_validated(trace, access, provided):
        return None
    with suppress(Unknown):
        setting = Setting(trace, access, end, provided)
        local = (guard for guard in setting.guards if not guard.flags & BLOCK)
        if not sizes_in(end, *local) <= sizes_in(provided, *trace.launch.block):
            return None
        found = (_thread_past(setting, size, end, provided) for size in _TRIAL_SIZES)
        return next(filter(None, found), None)
    return None


def _thread_past(setting: Setting, size: int, end: Term, provided: Term) -> str | None:
    trial = setting.run(setting.choose({}, others=size))
    threads = (column for each, column in trial.positions.items() if each.op == "thread")
    rows = trial.where([apply("<", provided, end)])
    return str(next(threads, [0] * trial.count)[rows[0]]) if rows else None


def _beyond(trace: Trace, launch: KernelLaunch, access: Access, provided: Term) -> str | None:
    end = add(access.offset, access.size)
    own = trace.own_guards(access)
    if provided is ZERO:
        return "0" if all(guard.flags & (THREAD | TRIP) for guard in own) else None
    used = {term for term in walk(end) if term.op in ("thread", "trip")}
    guards = [guard for guard in own if not guard.flags & BLOCK and used & set(walk(guard))]
    if any(guard.flags & DATA and used & set(walk(guard)) for guard in own):
        return None
    terms = (end, provided, *guards)
    counters = counters_in(*terms)
    is_limit_tested = trace.ranges(access).most(access.offset) == provided.value
    is_block_known = is_limit_tested or all(each.value for each in launch.block)
    ops = {term.op for term in walk(*terms, *own)}
    # Whatever the element type is, a count of elements is too few bytes.
    is_in_bytes = gcd(*provided.parts.values()) > 1 or provided.value is not None
    is_open = (
        bool(ops & {"template", "block_size"})
        or ("sizeof" in ops and is_in_bytes)
        or not is_block_known
    )
    is_open = is_open or len({term for term in walk(*terms) if term.op == "sizeof"}) > 1
    if is_open or any(term.flags & (DATA | UNSURE | BLOCK) for term in terms):
        return None
    if len(counters) > 1 or not sizes_in(*terms) <= sizes_in(provided):
        return None
    if any(sizes_in(guard) & sizes_in(provided) for guard in own if guard not in guards):
        return None
    thread = None
    for scenario in _SIZES:
        block = Block(trace, scenario)
        sample = Sample(block, dict.fromkeys(counters, range(8)))
        ends, limits = sample.column(end), sample.column(provided)
        point = next((each for each in sample.where(guards) if ends[each] > limits[each]), None)
        if point is None:
            return None
        thread = block.describe(sample.threads[point])
    return thread
