"""A block can have more than 1,024 threads, at which the launch fails.

The rule finds a fixed shape that is too large, for any kernel or for this one's
`__launch_bounds__`; a block sized by an unchecked extent of the data; and a grid and block given in
each other's place. A block size that the caller chooses is not reported.

Wrong:

```cuda
__global__ void clear(float* rows, int width) { rows[threadIdx.x] = 0.f; }
void launch(float* rows, int width) {
  clear<<<1, width>>>(rows, width);  // <- here
}
```

Right:

```cuda
__global__ void clear(float* rows, int width) {
  for (int c = threadIdx.x; c < width; c += blockDim.x) rows[c] = 0.f;
}
void launch(float* rows, int width) {
  clear<<<1, min(width, 1024)>>>(rows, width);
}
```
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from math import inf, prod

from nfc_tools.lint.analysis.events import KernelLaunch, Repeat
from nfc_tools.lint.analysis.naming import HEAD, TILING
from nfc_tools.lint.analysis.promises import is_capped_at_run_time, is_validated, vouches
from nfc_tools.lint.analysis.ranges import MAX_BLOCK_SIZE
from nfc_tools.lint.analysis.shapes import (
    constant_named,
    distinct,
    has_unknown_constant,
    name_of,
    names_of,
    rounded_up,
    sizes_in,
    where_set,
)
from nfc_tools.lint.analysis.terms import RUNTIME, multiply, walk
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.analysis.trials import Setting, Trial, Unknown
from nfc_tools.lint.rule import Fault

_MAX_DEPTH = 64
_TRIAL_SIZES = (33, 1 << 20)
_HELP = f"use at most {MAX_BLOCK_SIZE:,} threads, and loop over the rest in the kernel"


def check(trace: Trace) -> Iterator[Fault]:
    for launch in distinct(trace, lambda each: each.block):
        threads = reduce(multiply, launch.block)
        if (threads.value or 0) > MAX_BLOCK_SIZE:
            message = (
                f"a block of {threads.value:,} threads is past the limit of {MAX_BLOCK_SIZE:,}"
            )
            yield Fault(launch.node, message, _HELP, severity="error")
        elif (launch.block[2].value or 0) > _MAX_DEPTH:
            message = f"a block's z extent is at most {_MAX_DEPTH}"
            yield Fault(launch.node, message, "put the large extent in x", severity="error")
        elif 0 < (bound := _bound(trace, launch)) < (threads.value or 0):
            message = f"a block of {threads.value} threads is past the kernel's bound of {bound}"
            yield Fault(launch.node, message, "raise `__launch_bounds__`", severity="error")
        elif _doubles_without_limit(trace, launch):
            message = f"the block doubles to cover the data, and can pass {MAX_BLOCK_SIZE:,}"
            yield Fault(launch.node, message, _HELP)
        elif threads.flags & RUNTIME and trace.ranges(launch).most(threads) > MAX_BLOCK_SIZE:
            yield from _unbounded(trace, launch)


def _doubles_without_limit(trace: Trace, launch: KernelLaunch) -> bool:
    """`while (threads < width) threads *= 2;`"""
    size, ranges = launch.block[0], trace.ranges(launch)
    if size.op != "after" or ranges.most(size) <= MAX_BLOCK_SIZE:
        return False
    for test in (loop.condition for loop in trace.all(Repeat) if loop.condition.op == "<"):
        threads, limit = test.args
        if threads.op == "<<" and trace.next_trip.get(threads) is size.args[0]:
            name = name_of(limit)
            is_extent = limit.op == "symbol" and not TILING.search(name) and not HEAD.search(name)
            is_capped = is_capped_at_run_time(launch, limit)
            return is_extent and not is_capped and ranges.most(limit) > MAX_BLOCK_SIZE
    return False


def _bound(trace: Trace, launch: KernelLaunch) -> int:
    """Of `__launch_bounds__`, where that is a product of numbers and plain constants. Else 0."""
    kernel = launch.kernel
    if kernel is None or not re.fullmatch(r"[\w\s*()]+", kernel.most_threads):
        return 0
    factors = re.findall(r"\w+", kernel.most_threads)
    if any(each.name in factors for each in kernel.definition.template_values):
        return 0
    return prod(constant_named(trace.file, each) for each in factors)


def _unbounded(trace: Trace, launch: KernelLaunch) -> Iterator[Fault]:
    rounding = rounded_up(launch.block[0])
    if rounding and rounding[1] is launch.grid[0]:
        message = "the number of blocks stands where the block size belongs"
        yield Fault(launch.node, message, "the order is `<<<blocks, threads>>>`")
    elif _is_sized_by_data(trace, launch) and not _is_clamped(trace, launch):
        message = f"the block is sized by the data, and can pass {MAX_BLOCK_SIZE:,} threads"
        notes = where_set(trace, {launch.configuration[1].term: "the block"})
        # A file's launchers take one limit on an extent for granted.
        extents = frozenset(names_of(trace, sizes_in(*launch.block)))
        yield Fault(launch.node, message, _HELP, notes, cause=extents)


def _is_sized_by_data(trace: Trace, launch: KernelLaunch) -> bool:
    sizes = sizes_in(*launch.block)
    names = names_of(trace, sizes)
    if not sizes or has_unknown_constant(*launch.block):
        return False
    is_limited = trace.ranges(launch).most(reduce(multiply, launch.block)) < inf
    if any(TILING.search(name_of(size)) for size in sizes):
        return is_limited and vouches(trace)
    # A size that the kernel is told about is an extent of the data.
    is_passed = sizes <= sizes_in(*(value.term for value in launch.arguments))
    return is_validated(trace, launch, *sizes) or (is_passed and not any(map(HEAD.search, names)))


def _is_clamped(trace: Trace, launch: KernelLaunch) -> bool:
    threads = reduce(multiply, launch.block)
    clamps = (term for term in walk(threads) if term.op == "min")
    if is_capped_at_run_time(launch, threads) or any(all(a.flags for a in c.args) for c in clamps):
        return True
    with suppress(Unknown):
        setting = Setting(trace, launch, threads)
        tried = (Trial(setting.choose({}, others=size)).value(threads) for size in _TRIAL_SIZES)
        return max(tried) <= MAX_BLOCK_SIZE
    return any(
        term.op in ("min", "after", "%")
        or (term.op == "/" and sizes_in(term.args[0]) & sizes_in(term.args[1]))
        or (term.op == "select" and sizes_in(term.args[0]) & sizes_in(*term.args[1:]))
        for term in walk(*launch.block)
    )
