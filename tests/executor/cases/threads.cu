// Kernels in which threads work together. The tests run each one checked and unchecked.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdint>

#define T threadIdx.x

__global__ void warp_operations(const int *x, int *out) {
  const int v = x[T];
  int all_same = 0;
  const int results[] = {
      __shfl_sync(~0u, v, 5, 8),
      __shfl_up_sync(~0u, v, 3),
      __shfl_down_sync(~0u, v, 3, 16),
      __shfl_xor_sync(~0u, v, 9),
      int(__ballot_sync(~0u, v > 0)),
      __all_sync(~0u, v > -4) + 2 * __any_sync(~0u, v > 2),
      int(__match_any_sync(~0u, v)),
      int(__match_all_sync(~0u, T / 32, &all_same)) + all_same,
      __reduce_min_sync(~0u, v),
      __reduce_add_sync(~0u, v),
      T % 3 ? 0 : int(__activemask()),
      __syncthreads_count(v > 0),
  };
  for (int i = 0; i < 12; ++i)
    out[i * 64 + T] = results[i];
}

// Teams of 8 lanes loop different numbers of times, and part of the last warp has left.
__global__ void uneven_teams(const int *x, int *out) {
  __shared__ int sums[8];
  const int t = T + 16 * threadIdx.y, team = t / 8;
  int v = x[t];
  for (int round = 0; round < team; ++round)
    v += __shfl_xor_sync(0xffu << t % 32 / 8 * 8, v, 1 + round);
  if (t % 8 == 0)
    sums[team] = v;
  __syncthreads();
  if (t >= 48)
    return;
  out[t] = v + __shfl_xor_sync(t < 32 ? ~0u : 0xffffu, sums[7 - team], 8);
}

__global__ void atomics(int *whole, float *real, __half *half) {
  atomicAdd(whole, T);
  atomicMin(whole + 1, 5 - int(T));
  atomicXor(whole + 2, T * T);
  atomicInc((unsigned *)whole + 3, 9);
  atomicDec((unsigned *)whole + 4, 9);
  atomicAdd(real, 0.5f);
  atomicAdd(half + 1, __half(0.25f));
}

__constant__ int kTable[3] = {10, 20, 30};
__device__ const int *second = kTable + 1;
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int neighbour(int n) { return __shfl_xor_sync(~0u, n, 1); }
__device__ int (*functions[2])(int) = {fibonacci, neighbour};

__global__ void calls(int *out) { out[T] = functions[T / 32](T % 12) + *second; }

template <typename In, typename Out, int M, int N>
__global__ void fragments(const In *a, const In *b, Out *c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, M, N, 16, In, row_major> left;
  fragment<matrix_b, M, N, 16, In, col_major> right;
  fragment<accumulator, M, N, 16, Out> sum;
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  load_matrix_sync(sum, c, N, mem_row_major);
  mma_sync(sum, left, right, sum);
  for (int i = 0; i < sum.num_elements; ++i)
    sum.x[i] = sum.x[i] + sum.x[i];
  store_matrix_sync(c, sum, N, mem_row_major);
}

template __global__ void fragments<__half, float, 16, 16>(const __half *, const __half *, float *);
template __global__ void fragments<__half, __half, 32, 8>(const __half *, const __half *, __half *);
template __global__ void fragments<__nv_bfloat16, float, 8, 32>(const __nv_bfloat16 *, const __nv_bfloat16 *, float *);
template __global__ void fragments<signed char, int, 16, 16>(const signed char *, const signed char *, int *);

// C (16 x 8) = A (16 x 16) B (16 x 8), all by rows, with the manual's own formulas for the lanes.
__global__ void tile_product(const __half *a, const __half *b, float *c) {
  __shared__ __align__(16) __half left[16][16], right[16][8];
  const auto shared = [](void *p) { return unsigned(__cvta_generic_to_shared(p)); };
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared(left[0] + 8 * T)), "l"(a + 8 * T));
  // Only the first 15 rows of B are read, and the last is filled with zeros.
  if (T < 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared(right[T])), "l"(b + 8 * T), "r"(T < 15 ? 16 : 0));
  asm volatile("cp.async.wait_all;");
  __syncwarp();
  uint32_t x[4], y[2];
  float d[4] = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(shared(&left[T % 16][T / 16 * 8])));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(y[0]), "=r"(y[1])
               : "r"(T < 16 ? shared(right[T]) : 0));
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  for (int i = 0; i < 4; ++i)
    c[(T / 4 + i / 2 * 8) * 8 + T % 4 * 2 + i % 2] = d[i];
}
