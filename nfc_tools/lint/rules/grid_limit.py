"""The grid's y or z extent can pass 65,535, at which the launch fails.

The rule warns where the extent is likely to be large: the x extent is 1, the other axis is clamped
or checked, the kernel strides along this axis, or it is a 64-bit count or a product. Tiles, counts
of heads or experts, and other unchecked runtime extents are advice.

Wrong:

```cuda
__global__ void clear(float* rows) { rows[blockIdx.y * 32 + threadIdx.x] = 0.f; }
void launch(float* rows, int count) {
  clear<<<dim3(1, count), 32>>>(rows);  // <- here
}
```

Right:

```cuda
__global__ void clear(float* rows) { rows[blockIdx.x * 32 + threadIdx.x] = 0.f; }
void launch(float* rows, int count) {
  clear<<<count, 32>>>(rows);
}
```
"""

import re
from collections.abc import Iterator
from math import inf

from nfc_tools.lint.analysis.events import KernelLaunch, Narrowing
from nfc_tools.lint.analysis.naming import BATCH
from nfc_tools.lint.analysis.promises import is_validated, vouches
from nfc_tools.lint.analysis.ranges import MAX_GRID_YZ
from nfc_tools.lint.analysis.shapes import distinct, name_of, names_of, sizes_in, where_set
from nfc_tools.lint.analysis.terms import ONE, RUNTIME, Term, walk
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault

_SAYS_NOTHING = re.compile(r"^(?:size|.{0,2})$|\d")
_TILE = 8


def check(trace: Trace) -> Iterator[Fault]:
    for launch in distinct(trace, lambda each: each.grid):
        # A cooperative grid is no larger than the device can hold at once.
        if "Cooperative" in getattr(getattr(launch.node, "callee", None), "name", ""):
            continue
        _, y, z = launch.grid
        for axis, extent, other in (("y", y, z), ("z", z, y)):
            # A whole dim3 that comes from elsewhere says nothing about its extents.
            is_opaque = extent.op == "field" and extent.label == axis
            if is_opaque or not (extent.value or extent.flags & RUNTIME):
                continue
            if trace.ranges(launch).most(extent) > MAX_GRID_YZ and not _is_checked(launch, extent):
                is_likely = _is_likely(trace, launch, axis, extent, other)
                yield Fault(
                    launch.node,
                    f"the grid's {axis} extent can pass the limit of {MAX_GRID_YZ:,}",
                    "put the large extent in x, or clamp it and stride in the kernel",
                    where_set(
                        trace, {extent: "the extent", launch.configuration[0].term: "the grid"}
                    ),
                    severity="warning" if is_likely else "advice",
                )


def _is_checked(launch: KernelLaunch, extent: Term) -> bool:
    """Against a limit that is only known at run time, such as `maxGridSize`."""
    limits = [guard.args[1] for guard in launch.context.guards if guard.args[0] is extent]
    limits += extent.args if extent.op == "min" else ()
    is_by_hardware = any(re.search("Processor|SM|MaxGrid", name_of(each)) for each in walk(extent))
    return is_by_hardware or any("max" in name_of(size).lower() for size in sizes_in(*limits))


def _is_likely(trace: Trace, launch: KernelLaunch, axis: str, extent: Term, other: Term) -> bool:
    is_other_clamped = trace.ranges(launch).most(other) in (MAX_GRID_YZ, MAX_GRID_YZ + 1)
    if extent.value is not None or (other.flags & RUNTIME and is_other_clamped):
        return True
    divisors = (term.args[1].value or _TILE for term in walk(extent) if term.op == "/")
    is_tiled = any(divisor >= _TILE for divisor in divisors)
    is_promised = is_validated(trace, launch, extent)
    if is_tiled and not is_promised:
        return False
    sizes = sizes_in(extent)
    if launch.grid[0] is ONE and not all(map(BATCH.search, names_of(trace, sizes))):
        return True
    runs = trace.kernel_traces(launch)
    if any(axis in loop.grid_axes for run in runs for loop in run.strided_loops):
        return True
    is_limited = trace.ranges(launch).most(extent) < inf
    if is_tiled:
        return is_limited and vouches(trace) and not all(map(BATCH.search, names_of(trace, sizes)))
    is_product = any(len(atoms) > 1 for atoms in extent.parts)
    if is_promised and (is_product or is_limited):
        return True
    # A framework gives every extent of a tensor in 64 bits, which says nothing of this one.
    is_given = extent.op == "call" and name_of(extent) == "size"
    is_wide = not is_given and any(cut.value.term is extent for cut in trace.all(Narrowing))
    names = names_of(trace, sizes)
    if set(names) == {"size"}:
        names = names_of(trace, [extent])
    is_large = is_wide or is_product or is_promised
    if vouches(trace) and any(each.lower() in ("n", "m", "samples") for each in names):
        return True
    return is_large and not all(BATCH.search(each) or _SAYS_NOTHING.search(each) for each in names)
