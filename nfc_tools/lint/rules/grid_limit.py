"""The grid's y or z extent can pass 65,535, at which the launch fails.

The rule warns where the extent is likely to be large: the x extent is 1, the other axis is clamped
or checked, the kernel strides along this axis, or it is a 64-bit count of rows or tokens. Any other
unchecked runtime extent is advice.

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

from nfc_tools.lint.analysis.events import KernelLaunch, Narrowing, Trace
from nfc_tools.lint.analysis.ranges import MAX_GRID_YZ
from nfc_tools.lint.analysis.shapes import name_of, sizes_in
from nfc_tools.lint.analysis.terms import ONE, RUNTIME, Term, walk
from nfc_tools.lint.rule import Fault

_FEW = re.compile(
    r"head|expert|batch|sample|group|split|chan|layer|^(?:b|bs|bsz|nh|h)$", re.IGNORECASE
)
_MANY = re.compile(r"tok|row|seq|numel|elem|count|len|point|edge|node", re.IGNORECASE)
_TILE = 16


def check(trace: Trace) -> Iterator[Fault]:
    for launch in trace.all(KernelLaunch):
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
                    severity="warning" if is_likely else "advice",
                )


def _is_checked(launch: KernelLaunch, extent: Term) -> bool:
    """Against a limit that is only known at run time, such as `maxGridSize`."""
    limits = [guard.args[1] for guard in launch.context.guards if guard.args[0] is extent]
    limits += extent.args if extent.op == "min" else ()
    return any("max" in name_of(size).lower() for size in sizes_in(*limits))


def _is_likely(trace: Trace, launch: KernelLaunch, axis: str, extent: Term, other: Term) -> bool:
    if extent.value is not None or launch.grid[0] is ONE:
        return True
    if other.flags & RUNTIME and trace.ranges(launch).most(other) in (MAX_GRID_YZ, MAX_GRID_YZ + 1):
        return True
    runs = trace.kernel_traces(launch)
    if any(axis in loop.grid_axes for run in runs for loop in run.strided_loops):
        return True
    names = [name_of(size) for size in sizes_in(extent)]
    is_tiled = any(
        term.op == "/" and (term.args[1].value or _TILE) >= _TILE for term in walk(extent)
    )
    if is_tiled or all(map(_FEW.search, names)):
        return False
    is_wide = any(cut.value.term is extent for cut in trace.all(Narrowing))
    is_many = any(map(_MANY.search, names))
    return is_many and (is_wide or len(names) > 1)
