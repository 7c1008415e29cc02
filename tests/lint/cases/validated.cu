// A launcher that checks its sizes promises to work for every size that passes.
#include <algorithm>
#include <cstdint>

__global__ void rows_kernel(float* data, int width) {
  for (int c = threadIdx.x; c < width; c += 128) data[blockIdx.x * width + c] = 0.f;  // expect: index-overflow
}
void rows(float* data, int count, int width) {
  if (width <= 0 || width > (1 << 20)) return;
  rows_kernel<<<count, 128>>>(data, width);
}

__global__ void split_kernel(float* data, int work) {
  const int first = blockIdx.x * work / gridDim.x;  // expect: index-overflow
  data[first] = 0.f;
}

__global__ void flat_kernel(float* data, int count, int width) {
  for (int i = blockIdx.x * 128 + threadIdx.x; i < count * width; i += gridDim.x * 128) data[i] = 0.f;  // expect: index-overflow
}
void flat(float* data, int count, int width) {
  const int64_t total = static_cast<int64_t>(count) * width;
  flat_kernel<<<std::min<int64_t>(total / 128 + 1, 1024), 128>>>(data, count, width);
}

struct View {
  float* data;
  int stride;
};
__global__ void view_kernel(View view) { view.data[static_cast<int64_t>(blockIdx.x) * view.stride] = 0.f; }
void view(float* data, int count, int64_t stride) {
  if (stride <= 0) return;
  View made;
  made.data = data;
  made.stride = stride;  // expect: narrowed-size
  view_kernel<<<count, 32>>>(made);
}

__global__ void sum_kernel(const float* in, float* total) { atomicAdd(total, in[threadIdx.x]); }
void sums(const float* in) {
  float *dirty, *clean;
  cudaMalloc(&dirty, 4);
  cudaMalloc(&clean, 4);
  cudaMemset(clean, 0, 4);
  sum_kernel<<<1, 32>>>(in, dirty);  // expect: uninitialized-value
  sum_kernel<<<1, 32>>>(in, clean);
}

__global__ void window_kernel(const float* data, float4* out, int start, int n) {
  if (n % 4 == 0) out[threadIdx.x] = reinterpret_cast<const float4*>(data + start)[threadIdx.x];  // expect: misaligned-access
}

__global__ void any_kernel(float* data);
void shapes(float* data, int head_dim, int batch, int heads, int64_t entries, int n) {
  if (head_dim <= 0 || head_dim > 4096 || batch <= 0 || heads <= 0 || n <= 0) return;
  any_kernel<<<1, head_dim>>>(data);  // expect: block-limit
  any_kernel<<<dim3(n, batch * heads), 32>>>(data);  // expect: grid-limit
  any_kernel<<<dim3(n, entries), 32>>>(data);  // expect: grid-limit
  any_kernel<<<dim3(n, batch, heads), 32>>>(data);
  any_kernel<<<1, 32, head_dim * 16>>>(data);  // expect: shared-memory-limit
}
void floors(float* data, int n) {
  if (n <= 0) return;
  any_kernel<<<n / 1024, 256>>>(data);  // expect: truncated-grid
}
void floor_after_ceiling(float* data, int n) {
  any_kernel<<<(n + 255) / 256 / 4, 256>>>(data);  // expect: truncated-grid
}
void zero_chunk(float* data, int n, int parts) {
  if (n <= 0 || parts <= 0) return;
  const int chunk = n / parts;
  any_kernel<<<(n + chunk - 1) / chunk, 256>>>(data);  // expect: truncated-grid
}

__global__ void taps_kernel(const float* taps, int count) {
  __shared__ float held[64];
  for (int i = threadIdx.x; i < count; i += 32) held[i] = taps[i];  // expect: array-overrun
}
__global__ void lanes_kernel(float* data) {
  __shared__ float held[256];
  held[threadIdx.x] = data[threadIdx.x];  // expect: array-overrun
}
void arrays(float* data, int count, int width) {
  if (count > 128) return;
  taps_kernel<<<1, 32>>>(data, count);
  lanes_kernel<<<1, std::min(width, 512)>>>(data);
}

cudaError_t dropped(float* data, float* host) {
  cudaMemsetAsync(data, 0, 4);  // expect: unchecked-error
  any_kernel<<<1, 32>>>(data);
  const cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) return status;
  return cudaMemcpy(host, data, 4, cudaMemcpyHostToDevice);  // expect: host-pointer
}

static void checked_by_caller(float* data, int width) { rows_kernel<<<1, width>>>(data, width); }
void caller(float* data, int width) {
  if (width <= 256) checked_by_caller(data, width);
}
