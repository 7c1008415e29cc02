// Library code that the executor must run as it is. Each kernel has one block of 64 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace cg = cooperative_groups;

#define T threadIdx.x

__global__ void groups(const int *x, int *out) {
  __shared__ __align__(16) int staged[64];
  const auto block = cg::this_thread_block();
  cg::memcpy_async(block, staged, x, sizeof staged);
  cg::wait(block);
  const auto tile = cg::tiled_partition<16>(block);
  out[T] = cg::reduce(tile, staged[63 - T], cg::plus<int>());
  out[64 + T] = cg::inclusive_scan(tile, x[T]);
  if (T % 2)
    out[128 + T] = cg::reduce(cg::coalesced_threads(), x[T], cg::greater<int>());
}

__global__ void arrive_and_wait(const int *x, int *out) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ __align__(16) int staged[64];
  if (T == 0)
    init(&barrier, 64);
  __syncthreads();
  for (int round = 0; round < 3; ++round) {
    cuda::memcpy_async(staged + T, x + T, cuda::aligned_size_t<4>(4), barrier);
    barrier.arrive_and_wait();
    cuda::atomic_ref<int, cuda::thread_scope_block>(out[T]) += staged[63 - T];
    barrier.arrive_and_wait();
  }
}

__global__ void functions(const float *x, double *out) {
  const float v = x[T];
  const double d = v;
  const __half2 pair = __floats2half2_rn(v, 2);
  const double results[] = {
      sinf(1e6f * v), powf(v, 2.5f), erff(v), log1pf(v), fmodf(9, v), lgammaf(v + 2), atan2f(v, 2),
      cos(1e10 * d), exp(d), cbrt(d), tanh(d),
      __low2float(__hfma2(pair, pair, pair)), float(hexp(__half(v))), float(__nv_bfloat16(v) * __nv_bfloat16(3.f)),
      float(__nv_fp8_e4m3(v)),
  };
  for (int i = 0; i < 15; ++i)
    out[64 * i + T] = results[i];
}
