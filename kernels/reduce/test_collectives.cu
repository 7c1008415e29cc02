// Kernels through which test_reduce.py calls the warp and block collectives.
#include "collectives.cuh"

using namespace nfc;

// Each collective is called twice in a row, so that the second call reuses the first's storage.
__global__ void reduce_twice(float *results, const float *values) {
  const float value = values[thread_rank()];
  float *own = results + thread_rank() * 4;
  own[0] = warp_reduce(value, Sum{});
  own[1] = warp_reduce(value, Max{});
  own[2] = block_reduce(value, Sum{});
  own[3] = block_reduce(-value, Sum{});
}

__global__ void max_of_block(int64_t *results, const int64_t *values) {
  results[thread_rank()] = block_reduce(values[thread_rank()], Max{});
}

__global__ void scan_twice(int32_t *results, const int32_t *values) {
  const Scan<int32_t> once = block_scan(values[thread_rank()]);
  const Scan<int32_t> twice = block_scan(once.before);
  int32_t *own = results + thread_rank() * 3;
  own[0] = once.before;
  own[1] = once.total;
  own[2] = twice.before;
}
