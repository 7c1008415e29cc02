// Reductions and scans across the threads of a warp or a block.
//
// They work at any block size and shape, and may be called again at once: each one that uses
// shared memory ends with a barrier. Every thread of the group must make the call, and every one
// gets the result. The order of the operations depends only on the size of the group.
#pragma once

#include "../common/host.cuh"

namespace nfc {

struct Sum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// Like fmaxf, it passes over NaN.
struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
  __device__ int64_t operator()(int64_t a, int64_t b) const { return a > b ? a : b; }
};

__device__ inline int thread_rank() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__device__ inline int block_threads() { return blockDim.x * blockDim.y * blockDim.z; }

// How many threads the caller's warp has. The last warp of a block may have fewer than 32.
__device__ inline int warp_lanes() {
  return smaller(kWarpSize, block_threads() - thread_rank() / kWarpSize * kWarpSize);
}

// Combines the values of the caller's lane and all later ones, among `count` lanes from `first`.
template <typename T, typename Op>
__device__ T lanes_suffix(T value, Op op, int first, int count, unsigned mask) {
  const int lane = thread_rank() % kWarpSize;
  const int last = first + count - 1;
  for (int offset = 1; offset < count; offset *= 2) {
    const T other = __shfl_sync(mask, value, smaller(lane + offset, last));
    if (lane + offset <= last) {
      value = op(value, other);
    }
  }
  return value;
}

__device__ inline unsigned lanes_mask(int first, int count) {
  return 0xffffffffu >> (kWarpSize - count) << first;
}

// Reduces over `count` adjacent lanes from lane `first`. Other lanes of the warp take no part.
template <typename T, typename Op>
__device__ T lanes_reduce(T value, Op op, int first, int count) {
  const unsigned mask = lanes_mask(first, count);
  return __shfl_sync(mask, lanes_suffix(value, op, first, count, mask), first);
}

template <typename T, typename Op>
__device__ T warp_reduce(T value, Op op) {
  return lanes_reduce(value, op, 0, warp_lanes());
}

// Also a barrier: what any thread wrote before the call, all can read after it.
template <typename T, typename Op>
__device__ T block_reduce(T value, Op op) {
  __shared__ T of_warp[kWarpSize];
  value = warp_reduce(value, op);
  if (thread_rank() % kWarpSize == 0) {
    of_warp[thread_rank() / kWarpSize] = value;
  }
  __syncthreads();
  T result = of_warp[0];
  for (int warp = 1; warp * kWarpSize < block_threads(); ++warp) {
    result = op(result, of_warp[warp]);
  }
  __syncthreads(); // The next call writes of_warp again.
  return result;
}

template <typename Int>
struct Scan {
  Int before; // The sum over threads of lower rank.
  Int total;
};

// An exclusive prefix sum of integers. Also a barrier.
template <typename Int>
__device__ Scan<Int> block_scan(Int value) {
  __shared__ Int of_warp[kWarpSize];
  const int own_warp = thread_rank() / kWarpSize;
  const Int onward = lanes_suffix(value, Sum{}, 0, warp_lanes(), lanes_mask(0, warp_lanes()));
  if (thread_rank() % kWarpSize == 0) {
    of_warp[own_warp] = onward;
  }
  __syncthreads();
  Scan<Int> scan{-onward, 0};
  for (int warp = 0; warp * kWarpSize < block_threads(); ++warp) {
    scan.before += warp <= own_warp ? of_warp[warp] : 0;
    scan.total += of_warp[warp];
  }
  __syncthreads(); // The next call writes of_warp again.
  return scan;
}

} // namespace nfc
