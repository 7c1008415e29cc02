"""Lanes of one warp exchange values through shared memory without `__syncwarp()`.

Since Volta the lanes of a warp need not run in step, and `volatile` does not make them. Votes and
shuffles do not order memory either.

Wrong:

```cuda
__global__ void swap_pairs(float* data) {
  __shared__ float tile[128];
  tile[threadIdx.x] = data[threadIdx.x];
  data[threadIdx.x] = tile[threadIdx.x ^ 1];  // <- here
}
```

Right:

```cuda
__global__ void swap_pairs(float* data) {
  __shared__ float tile[128];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncwarp();
  data[threadIdx.x] = tile[threadIdx.x ^ 1];
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.races import races_in
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault


def check(trace: Trace) -> Iterator[Fault]:
    for race in races_in(trace):
        if race.collision.is_within_warp:
            yield race.fault("no `__syncwarp()`", "put `__syncwarp()` between the two")
