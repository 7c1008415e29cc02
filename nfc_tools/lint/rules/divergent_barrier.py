"""A barrier that only some threads of the block reach.

`__syncthreads()` under a condition that depends on `threadIdx` is undefined: the block may hang, or
pair up different barriers. A thread that returns before a barrier skips its share of the writes to
shared memory. An early return that skips no such write is advice.

A barrier does not wait for threads that have ended. So it is also advice where a bounds test sends
whole teams to the end of the kernel, such as the columns of a tile, which use the barrier to pass
values between warps and share none with another team.

Conditions on `blockIdx`, on arguments or on a shared flag are the same for all threads.

Wrong:

```cuda
__global__ void reverse(float* data, int n) {
  __shared__ float tile[256];
  if (threadIdx.x < n) {
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();  // <- here
    data[threadIdx.x] = tile[n - 1 - threadIdx.x];
  }
}
```

Right:

```cuda
__global__ void reverse(float* data, int n) {
  __shared__ float tile[256];
  if (threadIdx.x < n) tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < n) data[threadIdx.x] = tile[n - 1 - threadIdx.x];
}
```
"""

from collections import Counter
from collections.abc import Iterator

from nfc_tools.lint.analysis.algebra import conjuncts
from nfc_tools.lint.analysis.divergence import Fork, forks_before, runs_at_own_pace
from nfc_tools.lint.analysis.events import Access, Barrier, Exit, Repeat, nested
from nfc_tools.lint.analysis.sampling import (
    DISTINCT_UNKNOWNS,
    EQUAL_UNKNOWNS,
    Block,
    Sample,
    counters_in,
)
from nfc_tools.lint.analysis.shapes import has_unknown_constant, is_divisibility_known, sizes_in
from nfc_tools.lint.analysis.teams import leave_in_teams
from nfc_tools.lint.analysis.terms import (
    BLOCK,
    RUNTIME,
    THREAD,
    Term,
    axis_of,
    exact_quotient,
    parts_where,
    subtract,
    walk,
)
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault, called_from

_TRIPS = range(40)


def check(trace: Trace) -> Iterator[Fault]:
    reported = set()
    for barrier, forks in forks_before(trace):
        for fork in forks if barrier.scope in ("block", "grid") else ():
            if fork.event in reported:
                break
            if not _splits_block(trace, fork) or _tests_block_shape(fork, barrier):
                continue
            if fork.exit and _leaves_as_one(fork.condition, fork.exit):
                continue
            fault = _fault(trace, fork, barrier)
            yield fault
            # A harmless fork must not hide a later one.
            if fault.severity != "advice":
                reported.add(fork.event)
                break


def _fault(trace: Trace, fork: Fork, barrier: Barrier) -> Fault:
    if fork.exit is None:
        what = "loop's length" if isinstance(fork.event, Repeat) else "condition"
        is_harmless = leave_in_teams(trace, fork)
        return Fault(
            barrier.node,
            "only some threads of the block reach this barrier",
            "move the barrier to where every thread passes, and guard only the work",
            ((fork.event.node, f"this {what} depends on threadIdx"), *called_from(barrier)),
            "advice" if is_harmless else "warning",
            cause=fork.event.node if is_harmless else None,
        )
    is_serious = not fork.exit.ends_thread or (
        _skips_shared_write(trace, fork, barrier) and not leave_in_teams(trace, fork)
    )
    return Fault(
        fork.exit.node,
        f"threads that {fork.exit.kind} here miss a barrier that the others wait at",
        "let every thread run up to the barrier, and guard only the work",
        ((barrier.node, "the barrier"),),
        "warning" if is_serious else "advice",
    )


def _splits_block(trace: Trace, fork: Fork) -> bool:
    condition = fork.condition
    if isinstance(fork.event, Repeat) and runs_at_own_pace(trace, fork.event):
        return True
    if not trace.ranges(fork.event).varies(condition):
        return False
    if isinstance(fork.event, Repeat) and _takes_whole_steps(fork.event):
        return False
    launched = dict(zip("xyz", trace.launch.block, strict=True)) if trace.launch else {}
    sides = [side.args[0] if side.op == "same" else side for side in condition.args]
    if any(side.op == "thread" and launched.get(axis_of(side)[0]) in sides for side in sides):
        return False
    # A template argument may well make all threads of a block share one row.
    divisors = (term.args[1] for term in walk(condition) if term.op == "/" and term.flags & THREAD)
    if any(term.op == "template" for term in walk(*divisors)):
        return False
    if any(test.op == "==" and test.flags & THREAD for test in conjuncts(condition)):
        return True
    limits = (side for side in sides if side.flags and not side.flags & (THREAD | BLOCK))
    is_whole_blocks = any(exact_quotient(limit, trace.block[0]) for limit in limits)
    if is_whole_blocks and trace.block[0].value != 1:
        return False
    if sizes_in(condition):
        return not is_divisibility_known(fork.event.context.guards, condition)
    # A template argument may well be the block size, or a multiple of it.
    if has_unknown_constant(condition):
        return _halves_block(trace, fork)
    return not isinstance(fork.event, Repeat) or _trips_differ(trace, fork.event.counter, condition)


def _takes_whole_steps(loop: Repeat) -> bool:
    """Whether the limit is rounded up to the step, which is then the size of the block."""
    if loop.condition.op != "<":
        return False
    span = parts_where(subtract(*loop.condition.args), lambda flags: not flags & THREAD)
    steps = (step for first, step in loop.strides.values() if first.term.flags & THREAD)
    return bool(span.flags & RUNTIME) and any(
        step.value != 1 and exact_quotient(span, step) for step in steps
    )


def _halves_block(trace: Trace, fork: Fork) -> bool:
    """A step of a reduction tree, or a part of `blockDim`, splits a block of any size."""
    ops = {term.op for term in walk(fork.condition)}
    if isinstance(fork.event, Repeat) or ("template" in ops and ops.isdisjoint((">>", "<<"))):
        return False
    trips = dict.fromkeys(counters_in(fork.condition)[-1:], range(3))
    for scenario in (EQUAL_UNKNOWNS, DISTINCT_UNKNOWNS):
        block = Block(trace, scenario)
        holds, count = Sample(block, trips).column(fork.condition), len(block.threads)
        if all(len(set(holds[at : at + count])) == 1 for at in range(0, len(holds), count)):
            return False
    return True


def _leaves_as_one(condition: Term, jump: Exit) -> bool:
    """In `if (n == 0 && t == 0) ...; else if (n == k) return;` all threads leave, or none."""
    last = jump.context.guards[-1]
    tested = (side for case in condition.args for side in case.args) if condition.op == "or" else ()
    return last.op == "==" and not last.flags & THREAD and last.args[0] in tested


def _tests_block_shape(fork: Fork, barrier: Barrier) -> bool:
    """Code that serves several shapes of block may use the barrier only in those that suit it."""
    inner = barrier.context.guards[len(fork.event.context.guards) :]
    shapes = (guard for guard in inner if not guard.flags)
    is_by_row = all(axis_of(t)[0] != "x" for t in walk(fork.condition) if t.op == "thread")
    return is_by_row and any(term.op == "block_size" for term in walk(*shapes))


def _trips_differ(trace: Trace, counter: Term, condition: Term) -> bool:
    if trace.block[0].value is None:
        return False
    block = Block(trace, EQUAL_UNKNOWNS)
    sample = Sample(block, {counter: _TRIPS})
    trips = Counter(sample.threads[point] for point in sample.where([condition]))
    return len({trips[thread] for thread in block.threads}) > 1


def _skips_shared_write(trace: Trace, fork: Fork, barrier: Barrier) -> bool:
    """Whether those who stay read a place that the leavers would have written."""
    # Where the same lanes of every warp leave, those who stay read from their own lanes.
    if all(term.op != "thread" for term in walk(fork.condition, stop=("%",))):
        return False
    accesses = [each for each in trace.between(fork.event, barrier) if isinstance(each, Access)]
    skipped = {each.base for each in accesses if each.space == "shared" and each.mode == "write"}
    # The leavers may fill in their places before they go.
    arms = nested([fork.event])
    skipped -= {each.base for each in arms if isinstance(each, Access) and each.mode == "write"}
    sizes = sizes_in(fork.condition)
    for read in trace.between(barrier, None) if sizes else ():
        if isinstance(read, Access) and read.mode != "write" and read.base in skipped:
            # Reads that stop at the same size keep to what the others wrote.
            own = set(read.context.guards) - set(barrier.context.guards)
            if not sizes & sizes_in(*own):
                return True
    return False
