"""Shared memory is overwritten while other threads may still be reading it.

This is the commonest race: a tile is refilled on the next trip of a loop, a reduction helper is
called twice on one buffer, or CUB's `TempStorage` is used again, with no barrier after the reads.
Double buffering and disjoint parts of one buffer are told apart by their addresses.

Wrong:

```cuda
__global__ void sum_tiles(const float* data, float* out, int tiles) {
  __shared__ float tile[128];
  float total = 0.f;
  for (int t = 0; t < tiles; ++t) {
    tile[threadIdx.x] = data[t * 128 + threadIdx.x];  // <- here
    __syncthreads();
    total += tile[127 - threadIdx.x];
  }
  out[threadIdx.x] = total;
}
```

Right:

```cuda
__global__ void sum_tiles(const float* data, float* out, int tiles) {
  __shared__ float tile[128];
  float total = 0.f;
  for (int t = 0; t < tiles; ++t) {
    tile[threadIdx.x] = data[t * 128 + threadIdx.x];
    __syncthreads();
    total += tile[127 - threadIdx.x];
    __syncthreads();
  }
  out[threadIdx.x] = total;
}
```
"""

from collections.abc import Iterator

from nfc_tools.lint.analysis.races import races_in
from nfc_tools.lint.analysis.trace import Trace
from nfc_tools.lint.rule import Fault


def check(trace: Trace) -> Iterator[Fault]:
    for race in races_in(trace):
        if race.first.mode == "read" and not race.collision.is_within_warp:
            yield race.fault("no barrier", "put `__syncthreads()` after the last read")
