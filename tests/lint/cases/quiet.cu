// Correct code that looks like a fault.
#include <cooperative_groups.h>
#include <cub/cub.cuh>
#include <cuda_fp16.h>
namespace cg = cooperative_groups;

#define CUDA_1D_KERNEL_LOOP(i, n) \
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
#define CHECK(call) \
  do { \
    const cudaError_t status = (call); \
    if (status != cudaSuccess) return status; \
  } while (0)

__global__ void loop_macro(float* data, int n) {
  CUDA_1D_KERNEL_LOOP(i, n) data[i] = 0.f;
}

__device__ float load_or_zero(const float* data, int64_t i, int64_t n) { return i < n ? data[i] : 0.f; }
__global__ void partial_sums(const float* in, float* sums, int64_t n) {
  __shared__ float s[128];
  s[threadIdx.x] = load_or_zero(in, int64_t{blockIdx.x} * 128 + threadIdx.x, n);
  for (int k = 64; k > 0; k >>= 1) {
    __syncthreads();
    if (threadIdx.x < k) s[threadIdx.x] += s[threadIdx.x + k];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = s[0];
}

__global__ void folded_limit(float* rows, int count, int64_t width) {
  const int row = blockIdx.x * 4 + threadIdx.y;
  const int64_t columns = row < count ? width : 0;
  for (int64_t c = threadIdx.x; c < columns; c += 32) rows[row * width + c] = 0.f;
}

__global__ void remaining(const float* in, float* out, int n) {
  const int start = blockIdx.x * 128;
  const int count = min(128, n - start);
  if (start + 128 <= n) out[start + threadIdx.x] = in[start + threadIdx.x];
  else if (threadIdx.x < count) out[start + threadIdx.x] = in[start + threadIdx.x];
}

__global__ void vectors_then_tail(const float* in, float* out, int n) {
  const int i = blockIdx.x * 128 + threadIdx.x;
  if (i < n / 4) reinterpret_cast<float4*>(out)[i] = reinterpret_cast<const float4*>(in)[i];
  if (i < n % 4) out[n / 4 * 4 + i] = in[n / 4 * 4 + i];
}

__global__ void four_each(const float* in, float* out, int n) {
  const int i = 4 * (blockIdx.x * 128 + threadIdx.x);
  if (i + 3 < n) {
    for (int k = 0; k < 4; ++k) out[i + k] = in[i + k];
  } else {
    for (int j = i; j < n; ++j) out[j] = in[j];
  }
}

__global__ void tiles(const float* in, float* out, int rows, int columns) {
  __shared__ float tile[32][33];
  const int64_t x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  if (x < columns && y < rows) tile[threadIdx.y][threadIdx.x] = in[y * columns + x];
  __syncthreads();
  const int64_t u = blockIdx.y * 32 + threadIdx.x, v = blockIdx.x * 32 + threadIdx.y;
  if (u < rows && v < columns) out[v * rows + u] = tile[threadIdx.x][threadIdx.y];
}

__global__ void warp_rows(const float* in, float* out, int rows) {
  __shared__ float staged[4][32];
  const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
  for (int64_t row = blockIdx.x * 4 + warp; row < rows; row += gridDim.x * 4) {
    staged[warp][lane] = in[row * 32 + lane];
    __syncwarp();
    out[row * 32 + lane] = staged[warp][31 - lane];
    __syncwarp();
  }
}

__global__ void alternating(const float* in, float* out, int steps) {
  __shared__ float buffers[2][128];
  float* current = buffers[0];
  float* next = buffers[1];
  current[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  for (int s = 0; s < steps; ++s) {
    next[threadIdx.x] = current[127 - threadIdx.x];
    __syncthreads();
    float* held = current;
    current = next;
    next = held;
  }
  out[threadIdx.x] = current[threadIdx.x];
}

__global__ void by_parity(const float* in, float* out, int steps) {
  __shared__ float slot[2];
  for (int s = 0; s < steps; ++s) {
    if (threadIdx.x == 0) slot[s & 1] = in[s];
    __syncthreads();
    out[threadIdx.x] += slot[s & 1];
  }
}

__global__ void one_trip(const float* in, float* out) {
  __shared__ float s[128];
  for (int t = 0; t < 1; ++t) {
    s[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = s[127 - threadIdx.x];
  }
}

__global__ void bitonic(int* keys) {
  __shared__ int s[128];
  s[threadIdx.x] = keys[threadIdx.x];
  __syncthreads();
  for (int k = 2; k <= 128; k *= 2) {
    for (int j = k / 2; j > 0; j /= 2) {
      const int other = threadIdx.x ^ j;
      if (other > threadIdx.x && (s[threadIdx.x] > s[other]) == ((threadIdx.x & k) == 0)) {
        const int held = s[threadIdx.x];
        s[threadIdx.x] = s[other];
        s[other] = held;
      }
      __syncthreads();
    }
  }
  keys[threadIdx.x] = s[threadIdx.x];
}

__global__ void two_storages(float* data) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ Reduce::TempStorage first, second;
  const float sum = Reduce(first).Sum(data[threadIdx.x]);
  const float top = Reduce(second).Reduce(data[threadIdx.x], cub::Max());
  if (threadIdx.x == 0) data[128] = sum / top;
}

__global__ void whole_grid(float* sum, const float* in) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *sum = 0.f;
  cg::this_grid().sync();
  atomicAdd(sum, in[blockIdx.x]);
}

__global__ void one_block(float* sum, const float* in) {
  if (threadIdx.x == 0) *sum = 0.f;
  __syncthreads();
  atomicAdd(sum, in[threadIdx.x]);
}

__global__ void widest_first(int n) {
  extern __shared__ __align__(16) char arena[];
  double* wide = reinterpret_cast<double*>(arena);
  int* narrow = reinterpret_cast<int*>(wide + n);
  float4* rounded = reinterpret_cast<float4*>(arena + ((12 * n + 15) & ~15));
  if (threadIdx.x == 0) rounded[0].x = narrow[0] = wide[0] = 0;
}

__global__ void both_arms(const float* in, float* out, int n) {
  float v;
  if (threadIdx.x < n) v = in[threadIdx.x];
  else v = 0.f;
  float sine, cosine;
  sincosf(v, &sine, &cosine);
  out[threadIdx.x] = sine + cosine;
}

__global__ void persistent(float* data, int* next, int tiles) {
  __shared__ int tile;
  while (true) {
    if (threadIdx.x == 0) tile = atomicAdd(next, 1);
    __syncthreads();
    if (tile >= tiles) break;
    data[tile * 128 + threadIdx.x] = 0.f;
    __syncthreads();
  }
}

cudaError_t launch_all(float* a, float* b, int* k, int n, int m, cudaStream_t stream) {
  if (n <= 0 || m <= 0 || m > 65535 * 32 || n > 65535 * 32) return cudaErrorInvalidValue;
  const int blocks = (n + 127) / 128;
  CHECK(cudaMemsetAsync(b, 0, sizeof(float) * blocks, stream));
  loop_macro<<<std::min(blocks, 4096), 128, 0, stream>>>(a, n);
  partial_sums<<<blocks, 128, 0, stream>>>(a, b, n);
  folded_limit<<<(n + 3) / 4, dim3(32, 4), 0, stream>>>(a, n, m);
  remaining<<<blocks, 128, 0, stream>>>(a, b, n);
  vectors_then_tail<<<(n / 4 + 128) / 128, 128, 0, stream>>>(a, b, n);
  four_each<<<(n + 511) / 512, 128, 0, stream>>>(a, b, n);
  tiles<<<dim3((m + 31) / 32, (n + 31) / 32), dim3(32, 32), 0, stream>>>(a, b, n, m);
  warp_rows<<<64, 128, 0, stream>>>(a, b, n);
  alternating<<<1, 128, 0, stream>>>(a, b, n);
  by_parity<<<1, 128, 0, stream>>>(a, b, n);
  one_trip<<<1, 128, 0, stream>>>(a, b);
  bitonic<<<1, 128, 0, stream>>>(k);
  one_block<<<1, 128, 0, stream>>>(b, a);
  persistent<<<32, 128, 0, stream>>>(a, k, n);
  CHECK(cudaGetLastError());
  return cudaSuccess;
}

cudaError_t launch_checked(float* a, float* b, int n, int width, cudaStream_t stream) {
  if (n <= 0 || n % 128 != 0 || width <= 0) return cudaErrorInvalidValue;
  const size_t bytes = sizeof(float) * width;
  if (bytes > 96 * 1024) return cudaErrorInvalidValue;
  CHECK(cudaFuncSetAttribute(remaining, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  remaining<<<n / 128, 128, bytes, stream>>>(a, b, n);
  const int threads = width < 1024 ? (width + 31) / 32 * 32 : 1024;
  loop_macro<<<(n + threads - 1) / threads, threads, threads * 4, stream>>>(a, n);
  const int chunk = std::max(1, n / width);
  loop_macro<<<(n + chunk - 1) / chunk, 128, 0, stream>>>(a, n);
  return cudaPeekAtLastError();
}

/// @param data The elements.
template <float apply(float)>
void transform(float* data);

/// @param count How many there are.
void unnamed(int /*count*/);

// The block shape of one launch says nothing of a kernel that only the other launch starts.
__global__ void narrow_tile(float* out) {
  __shared__ float tile[16];
  tile[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[0];
}
__global__ void wide_fill(float* out) { out[threadIdx.x] = 0; }
void launch_either(float* out, bool is_narrow) {
  const auto kernel = is_narrow ? narrow_tile : wide_fill;
  if (is_narrow) {
    kernel<<<1, 16>>>(out);
  } else {
    kernel<<<1, 256>>>(out);
  }
}
