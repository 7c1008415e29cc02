#include <cooperative_groups.h>
#include <cub/cub.cuh>
namespace cg = cooperative_groups;

template <int TILE>
__global__ void matmul_reuse(const float* a, const float* b, float* c, int n) {
  __shared__ float as[TILE][TILE], bs[TILE][TILE];
  const int tx = threadIdx.x, ty = threadIdx.y;
  float acc = 0.f;
  for (int k0 = 0; k0 < n; k0 += TILE) {
    as[ty][tx] = a[ty * n + k0 + tx];  // expect: warp-race
    bs[ty][tx] = b[(k0 + ty) * n + tx];  // expect: shared-reuse
    __syncthreads();
    for (int k = 0; k < TILE; ++k) acc += as[ty][k] * bs[k][tx];
  }
  c[ty * n + tx] = acc;
}
void run_matmul(const float* a, const float* b, float* c, int n) {
  assert(n % 16 == 0);
  matmul_reuse<16><<<1, dim3(16, 16)>>>(a, b, c, n);
}

__global__ void double_buffered(const float* in, float* out, int steps) {
  __shared__ float tile[2][128];
  float acc = 0.f;
  int side = 0;
  for (int s = 0; s < steps; ++s) {
    tile[side][threadIdx.x] = in[s * 128 + threadIdx.x];
    __syncthreads();
    acc += tile[side][127 - threadIdx.x];
    side ^= 1;
  }
  out[threadIdx.x] = acc;
}

__global__ void swapped_buffers(const float* in, float* out) {
  __shared__ float tile[2 * 128];
  int to = 0, from = 1;
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  for (int d = 1; d < 128; d *= 2) {
    to = 1 - to;
    from = 1 - to;
    float v = tile[from * 128 + threadIdx.x];
    if (threadIdx.x >= d) v += tile[from * 128 + threadIdx.x - d];
    tile[to * 128 + threadIdx.x] = v;
    __syncthreads();
  }
  out[threadIdx.x] = tile[to * 128 + threadIdx.x];
}

__global__ void scan_in_place(float* data) {
  __shared__ float s[256];
  s[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  for (int d = 1; d < 256; d <<= 1) {
    if (threadIdx.x >= d) s[threadIdx.x] += s[threadIdx.x - d];  // expect: shared-reuse
    __syncthreads();
  }
  data[threadIdx.x] = s[threadIdx.x];
}

__global__ void tree(const float* in, float* out) {
  extern __shared__ float s[];
  s[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  for (unsigned k = blockDim.x / 2; k > 0; k >>= 1) {
    if (threadIdx.x < k) s[threadIdx.x] += s[threadIdx.x + k];
    __syncthreads();
  }
  out[threadIdx.x] = s[0];
}

__global__ void tree_without_barrier(const float* in, float* out) {
  __shared__ float s[256];
  s[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  for (int k = 128; k > 0; k /= 2)
    if (threadIdx.x < k) s[threadIdx.x] += s[threadIdx.x + k];  // expect: shared-reuse
  if (threadIdx.x == 0) *out = s[0];
}

__global__ void barrier_at_top(const float* in, float* out) {
  extern __shared__ float s[];
  s[threadIdx.x] = in[threadIdx.x];
  for (int k = blockDim.x / 2; k >= 1; k /= 2) {
    __syncthreads();
    if (threadIdx.x < k) s[threadIdx.x] += s[threadIdx.x + k];
  }
  out[threadIdx.x] = s[0];  // expect: shared-race
}

__global__ void barrier_at_top_one_reader(const float* in, float* out) {
  extern __shared__ float s[];
  s[threadIdx.x] = in[threadIdx.x];
  for (int k = blockDim.x / 2; k >= 1; k /= 2) {
    __syncthreads();
    if (threadIdx.x < k) s[threadIdx.x] += s[threadIdx.x + k];
  }
  if (threadIdx.x == 0) *out = s[0];
}

__global__ void histogram(const int* keys, int* counts, int n) {
  __shared__ int bins[64];
  if (threadIdx.x < 64) bins[threadIdx.x] = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) atomicAdd(&bins[keys[i]], 1);  // expect: shared-race
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(counts + threadIdx.x, bins[threadIdx.x]);
}

__global__ void carry(const float* in, float* out, int tiles) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0.f;
  __syncthreads();
  for (int t = 0; t < tiles; ++t) {
    out[t * 128 + threadIdx.x] = in[t * 128 + threadIdx.x] + total;
    if (threadIdx.x == 127) total += in[t];  // expect: shared-reuse
    __syncthreads();
  }
}

__global__ void skipping(const float* in, const int* live, float* out, int tiles) {
  __shared__ float mask[128];
  for (int t = 0; t < tiles; ++t) {
    mask[threadIdx.x] = in[t * 128 + threadIdx.x];  // expect: shared-reuse
    __syncthreads();
    if (mask[0] < 0.f) continue;
    out[threadIdx.x] += mask[127 - threadIdx.x];
    __syncthreads();
  }
}

struct Stage {
  float keys[128];
  float values[128];
};
__global__ void members(float* data) {
  __shared__ Stage stage;
  auto put = [&](float v) { stage.keys[threadIdx.x] = v; };
  put(data[threadIdx.x]);
  stage.values[127 - threadIdx.x] = 1.f;
  data[threadIdx.x] = stage.keys[127 - threadIdx.x];  // expect: shared-race
}

__global__ void carved(float* data, int n) {
  extern __shared__ float arena[];
  float *low = arena, *high = arena + n;
  for (int i = threadIdx.x; i < n; i += blockDim.x) low[i] = data[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) high[i] = low[n - 1 - i];
  cg::this_thread_block().sync();
  for (int i = threadIdx.x; i < n; i += blockDim.x) data[i] = high[n - 1 - i];
}

template <bool IS_MAX>
__device__ float fold(float v) {
  __shared__ float slots[4];
  if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = v;
  __syncthreads();
  return IS_MAX ? fmaxf(slots[0], slots[1]) : slots[0] + slots[1];
}
__global__ void own_arrays(float* data) {
  float top = fold<true>(data[threadIdx.x]);
  data[threadIdx.x] = fold<false>(top);
}
__global__ void one_array(float* data) {
  float top = fold<true>(data[threadIdx.x]);
  data[threadIdx.x] = fold<true>(top + 1.f);  // expect: shared-reuse
}

__global__ void cub_twice(int* data) {
  typedef cub::BlockScan<int, 128> Scan;
  __shared__ Scan::TempStorage storage;
  int a = data[threadIdx.x], b;
  Scan(storage).InclusiveSum(a, b);
  Scan(storage).InclusiveSum(b, a);  // expect: shared-reuse
  data[threadIdx.x] = a;
}

__global__ void cub_union(float* data) {
  using Reduce = cub::BlockReduce<float, 128>;
  using Scan = cub::BlockScan<float, 128>;
  __shared__ union {
    typename Reduce::TempStorage reduce;
    typename Scan::TempStorage scan;
  } storage;
  float v = Reduce(storage.reduce).Sum(data[threadIdx.x]);
  Scan(storage.scan).InclusiveSum(v, v);  // expect: shared-reuse
  data[threadIdx.x] = v;
}

__global__ void volatile_tail(float* data) {
  __shared__ float s[64];
  volatile float* v = s;
  s[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < 32) {
    v[threadIdx.x] += v[threadIdx.x + 32];
    v[threadIdx.x] += v[threadIdx.x + 16];  // expect: warp-race
  }
}

__global__ void transposed(const float* in, float* out) {
  __shared__ float tile[32][33];
  for (int j = threadIdx.y; j < 32; j += 8) tile[j][threadIdx.x] = in[j * 32 + threadIdx.x];
  __syncwarp();
  for (int j = threadIdx.y; j < 32; j += 8) out[j * 32 + threadIdx.x] = tile[threadIdx.x][j];  // expect: shared-race
}
void run_transposed(const float* in, float* out) { transposed<<<1, dim3(32, 8)>>>(in, out); }

__global__ void flag_cleared_in_launch(const float* data, int* flag, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 0) *flag = 0;  // expect: global-race
  __syncthreads();
  if (i < n && isnan(data[i])) *flag = 1;
}

__global__ void same_flag(const float* data, int* flag, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && isnan(data[i])) *flag = 1;
}

__global__ void slot_overwritten(int* lengths, float* rows) {
  const int length = lengths[blockIdx.x];
  rows[blockIdx.x * 128 + threadIdx.x] = length;
  if (threadIdx.x == 0) lengths[blockIdx.x] = length + 1;  // expect: global-race
}

__global__ void smooth_in_place(float* data, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i + 1 < n) data[i] = data[i] + data[i + 1];  // expect: global-race
}

__device__ unsigned finished;
__global__ void last_block(const float* in, float* partial, float* out) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = in[blockIdx.x];
    __threadfence();
    is_last = atomicInc(&finished, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last) out[threadIdx.x] = partial[threadIdx.x];
}

template <class T>
struct SharedMemory {
  __device__ operator T*();
};
template <class T>
__global__ void wrapped(T* data) {
  T* s = SharedMemory<T>();
  s[threadIdx.x] = data[threadIdx.x];
  data[threadIdx.x] = s[0];  // expect: shared-race
}

typedef unsigned int uint;
__global__ void broadcast(uint4* data, const uint* offsets) {
  cg::thread_block block = cg::this_thread_block();
  __shared__ uint offset;
  if (threadIdx.x == 0) offset = offsets[blockIdx.x];
  uint4 four = data[threadIdx.x];
  four.x += offset;  // expect: shared-race
  data[threadIdx.x] = four;
}
