"""Threads exchange values through shared memory with no barrier in between.

One thread writes a place that another reads or writes, and no `__syncthreads()` orders the two.
The finding names both lines and two threads that collide. Helpers, lambdas and pointers into the
array are followed. A barrier under a condition that is the same for all threads counts as present.
The rule also finds counting into shared bins without an atomic.

Wrong:

```cuda
__global__ void rotate(float* data) {
  __shared__ float tile[128];
  tile[threadIdx.x] = data[threadIdx.x];
  data[threadIdx.x] = tile[(threadIdx.x + 1) % 128];  // <- here
}
```

Right:

```cuda
__global__ void rotate(float* data) {
  __shared__ float tile[128];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[(threadIdx.x + 1) % 128];
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.events import Access
from nfc_tools.lint.analysis.ordering import counts_into_bins
from nfc_tools.lint.analysis.races import races_in
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault


def check(trace: Trace) -> Iterator[Fault]:
    for race in races_in(trace):
        if race.first.mode != "read" and not race.collision.is_within_warp:
            yield race.fault("no barrier", "put `__syncthreads()` between the two")
    for write in trace.all(Access):
        if write.space == "shared" and counts_into_bins(write):
            message = (
                "threads that meet in one bin update it at once, and all but one update can be lost"
            )
            yield Fault(write.node, message, "use `atomicAdd`")
