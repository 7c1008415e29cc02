#include <cstdint>

__global__ void plain(float* data, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) data[i] = 0.f;
}

__global__ void wide_count(float* data, int64_t n) {
  const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;  // expect: index-overflow
  if (i < n) data[i] = 0.f;
}

__global__ void wide_strided(float* data, size_t n) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
    data[i] = 0.f;
}

__global__ void cast_too_late(float* data, int seq, int width) {
  float* row = data + static_cast<size_t>(blockIdx.x * seq * width);  // expect: index-overflow
  row[threadIdx.x] = 0.f;
}

__global__ void through_a_variable(float* data, const int* rows, int width) {
  const int start = rows[blockIdx.x] * width;  // expect: index-overflow
  const int64_t at = start;
  data[at] = 0.f;
}

__global__ void nested_offset(float* scores, int heads, int queries, int keys) {
  const int b = blockIdx.z, h = blockIdx.y, q = blockIdx.x;
  const int64_t at = ((b * heads + h) * queries + q) * keys;  // expect: index-overflow
  scores[at + threadIdx.x] = 0.f;
}

template <typename index_t>
__global__ void chosen_width(float* data, index_t width) {
  const index_t row = blockIdx.x;
  const int64_t start = row * width;
  data[start] = 0.f;
}

__global__ void bounded(float* data, int width) {
  const int64_t start = blockIdx.x * width;
  data[start] = 0.f;
}
void run_bounded(float* data, int rows, int width) {
  if (rows > 1024 || width > 65536) return;
  bounded<<<rows, 32>>>(data, width);
}

__global__ void narrow_count(float* data, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) data[i] = 0.f;
}
void run_narrow(float* data, int64_t count) {
  narrow_count<<<(count + 255) / 256, 256>>>(data, count);  // expect: narrowed-size
}

void allocate(float** out, int rows, int columns) {
  const size_t bytes = rows * columns * sizeof(float);  // expect: index-overflow
  cudaMalloc(out, bytes);
}

__global__ void never_tested(float* data) {
  data[blockIdx.x * blockDim.x + threadIdx.x] = 0.f;  // expect: missing-guard
}
__global__ void divisible(float* data) { data[blockIdx.x * blockDim.x + threadIdx.x] = 0.f; }
__global__ void clamped(const float* in, float* out, int n) {
  const int i = blockIdx.x * 128 + threadIdx.x;
  const float v = in[min(i, n - 1)];
  if (threadIdx.x == 0) out[blockIdx.x] = v;
}
__global__ void one_axis_tested(float* image, int height, int width) {
  const int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  if (x < width) image[y * width + x] = 0.f;  // expect: missing-guard
}
__global__ void tile_tested(const float* in, float* out, int n) {
  float acc = 0.f;
  for (int base = 0; base < n; base += 128) acc += in[base + threadIdx.x];  // expect: missing-guard
  out[threadIdx.x] = acc;
}
__global__ void padded(const float* in, float* out, int n, int padded_n) {
  const int i = blockIdx.x * 128 + threadIdx.x;
  if (i < padded_n) out[i] = i < n ? in[i] : 0.f;
}
__global__ void second_of_pair(float* data, int n) {
  const int i = 2 * (blockIdx.x * 128 + threadIdx.x);
  if (i >= n) return;
  data[i] = 0.f;
  data[i + 1] = 0.f;  // expect: missing-guard
}
__global__ void row_statistics(const float* mean, float* rows, int count, int width) {
  const int64_t row = blockIdx.x * 4 + threadIdx.y;
  const float centre = mean[row];  // expect: missing-guard
  if (row < count) rows[row * width + threadIdx.x] -= centre;
}
void run_guards(float* a, float* b, int n, int m) {
  never_tested<<<(n + 127) / 128, 128>>>(a);
  clamped<<<(n + 127) / 128, 128>>>(a, b, n);
  one_axis_tested<<<dim3((m + 15) / 16, (n + 15) / 16), dim3(16, 16)>>>(a, n, m);
  tile_tested<<<1, 128>>>(a, b, n);
  padded<<<(m + 127) / 128, 128>>>(a, b, n, m);
  second_of_pair<<<(n + 255) / 256, 128>>>(a, n);
  row_statistics<<<(n + 3) / 4, dim3(32, 4)>>>(a, b, n, m);
  assert(n % 128 == 0);
  divisible<<<(n + 127) / 128, 128>>>(a);
}

__global__ void inclusive_row(float* rows, int64_t width) {
  for (int c = threadIdx.x; c <= width; c += 32) rows[blockIdx.x * width + c] = 0.f;  // expect: off-by-one
}
__global__ void offsets(int* starts, int n) {
  const int i = blockIdx.x * 128 + threadIdx.x;
  if (i <= n) starts[i] = i;
}
__global__ void causal(const float* scores, float* out, int keys) {
  for (int k = threadIdx.x; k <= blockIdx.x; k += 32) out[k] = scores[blockIdx.x * keys + k];
}
__global__ void bad_mask(float* data, int n) {
  for (int i = 0; i < (n & ~4); i += 4) data[i] = 0.f;  // expect: off-by-one
}
void run_offsets(int* starts, int n) { offsets<<<(n + 1 + 127) / 128, 128>>>(starts, n); }

__global__ void halo(const float* in, float* out) {
  __shared__ float s[128];
  s[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = s[threadIdx.x + 1];  // expect: array-overrun
  if (threadIdx.x > 0) out[threadIdx.x] += s[threadIdx.x - 1];
}
__global__ void too_few_warps(float* out) {
  __shared__ float s[4];
  if (threadIdx.x % 32 == 0) s[threadIdx.x / 32] = 1.f;  // expect: array-overrun
}
__global__ void wider_elements(double* out) {
  extern __shared__ double wide[];
  wide[threadIdx.x] = 0.0;
}
__global__ void whole_row(const float* in, int width) {
  extern __shared__ float row[];
  for (int c = threadIdx.x; c < width; c += blockDim.x) row[c] = in[c];
}
void run_arrays(float* a, double* d, int threads, int width) {
  halo<<<1, 128>>>(a, a);
  too_few_warps<<<1, 256>>>(a);
  wider_elements<<<1, 64, 64 * sizeof(float)>>>(d);  // expect: array-overrun
  whole_row<<<1, 64, width>>>(a, width);  // expect: array-overrun
  whole_row<<<2, 64, width * sizeof(float)>>>(a, width);
}

__global__ void local_vector(const float4* in, float* out) {
  float loose[4];
  alignas(16) float aligned[4];
  *reinterpret_cast<float4*>(loose) = in[0];  // expect: misaligned-access
  *reinterpret_cast<float4*>(aligned) = in[1];
  out[0] = loose[0] + aligned[0];
}
__global__ void vector_rows(const float* rows, float* out, int64_t width) {
  const float* row = rows + blockIdx.x * width;
  float acc = 0.f;
  for (int v = threadIdx.x; v < width / 4; v += 32) acc += ((const float4*)row)[v].x;  // expect: misaligned-access
  for (int c = width / 4 * 4 + threadIdx.x; c < width; c += 32) acc += row[c];
  out[threadIdx.x] = acc;
}

__global__ void accumulated(const float* in, float* out, int n) {
  float sum;  // expect: uninitialized-value
  for (int i = 0; i < n; ++i) sum += in[i];
  out[0] = sum;
}
__global__ void same_test(const float* in, float* out, int n) {
  float held[4];
  for (int k = 0; k < 4; ++k)
    if (threadIdx.x + 32 * k < n) held[k] = in[threadIdx.x + 32 * k];
  for (int k = 0; k < 4; ++k)
    if (threadIdx.x + 32 * k < n) out[threadIdx.x + 32 * k] = held[k];
}
__global__ void into_a_sum(const float* in, float* out, int n) {
  float v;  // expect: uninitialized-value
  if (threadIdx.x < n) v = in[threadIdx.x];
  for (int d = 16; d > 0; d /= 2) v += __shfl_down_sync(~0u, v, d);
  if (threadIdx.x == 0) *out = v;
}

__global__ void moving_argument(float* rows, int n, int width) {
  for (int64_t r = blockIdx.x; r < n; r += gridDim.x) {
    rows += r * width;  // expect: grid-stride-loop
    rows[threadIdx.x] = 0.f;
  }
}
__global__ void search(const int* keys, int key, int* found, int n) {
  for (int i = blockIdx.x * 32 + threadIdx.x; i < n; i += gridDim.x * 32) {
    if (*found >= 0) return;
    if (keys[i] == key) {
      *found = i;
      return;
    }
  }
}
