#include <ATen/cuda/CUDAContext.h>
#include <thrust/sort.h>
#include <torch/extension.h>
#include <cub/cub.cuh>

template <typename T>
__global__ void fill(T* data, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) data[i] = 0;
}
__global__ void strided(float* data, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) data[i] = 0;
}
__global__ void rows(float* data, int width);

void dispatched(at::Tensor x) {
  const int n = x.size(0);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "fill", [&] {
    fill<scalar_t><<<(n + 255) / 256, 256>>>(x.contiguous().data_ptr<scalar_t>(), n);  // expect: wrong-stream
  });
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "fill", ([&] {
    fill<<<(n + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<scalar_t>(), n);
  }));
}

void libraries(float* a, float* b, void* scratch, size_t bytes, int n, cudaStream_t stream) {
  cub::DeviceScan::InclusiveSum(nullptr, bytes, a, b, n);
  cub::DeviceScan::InclusiveSum(scratch, bytes, a, b, n);  // expect: wrong-stream
  cub::DeviceScan::InclusiveSum(scratch, bytes, a, b, n, stream);
  thrust::sort(thrust::device, a, a + n);  // expect: wrong-stream
  thrust::sort(thrust::cuda::par.on(stream), a, a + n);
  thrust::device_ptr<float> first(a);
  thrust::fill(first, first + n, 0.f);  // expect: wrong-stream
  cudaMemsetAsync(a, 0, bytes);  // expect: wrong-stream
  cudaMemcpyAsync(a, b, bytes, cudaMemcpyDeviceToDevice, stream);
  cudaMemsetAsync(a, 0, bytes, 0);  // expect: wrong-stream
}

class Layer {
  cudaStream_t stream_;
  void forward(float* data, int n) { fill<<<1, 32>>>(data, n); }  // expect: wrong-stream
};

void no_stream(float* data, int n) { fill<<<(n - 1) / 64 + 1, 64>>>(data, n); }

void side_stream(float* data, int n) {
  cudaStream_t side;
  cudaStreamCreate(&side);
  fill<<<1, 32, 0, side>>>(data, n);
  fill<<<1, 32>>>(data, n);
  cudaDeviceSynchronize();
}

void grids(float* data, int64_t tokens, int heads, int batch, int seq, int n) {
  rows<<<dim3(n, tokens), 32>>>(data, n);  // expect: grid-limit
  rows<<<dim3(n, batch * seq), 32>>>(data, n);  // expect: grid-limit
  rows<<<dim3(tokens, heads, batch), 32>>>(data, n);
  dim3 grid(1);
  grid.y = (n + 3) / 4;
  rows<<<grid, 32>>>(data, n);  // expect: grid-limit
  TORCH_CHECK(tokens <= 65535, "too many tokens");
  rows<<<dim3(n, tokens), 32>>>(data, n);
}

void roundings(float* data, int n) {
  fill<<<n >> 8, 256>>>(data, n);  // expect: truncated-grid
  fill<<<n / 256 + 1, 256>>>(data, n);
  fill<<<n / 256 + (n % 256 != 0), 256>>>(data, n);
  strided<<<n / 256, 256>>>(data, n);
}
void floor_before_ceil(float* data, int n) {
  fill<<<(int)ceil(n / 256), 256>>>(data, n);  // expect: truncated-grid
}
void at_least_one(float* data, int n) {
  strided<<<std::max(1, n / 256), 256>>>(data, n);
  fill<<<std::max(1, n / 256), 256>>>(data, n);  // expect: truncated-grid
}
void adjusted(float* data, int n) {
  int blocks = n / 256;
  if (n % 256) ++blocks;
  fill<<<blocks, 256>>>(data, n);
}
void tail(float* data, int n) {
  const int whole = n / 256;
  fill<<<whole, 256>>>(data, n);
  fill<<<1, 256>>>(data + whole * 256, n - whole * 256);
}

void blocks(float* data, int n, int width, int threads) {
  rows<<<n, dim3(64, 32)>>>(data, width);  // expect: block-limit
  rows<<<n, width>>>(data, width);  // expect: block-limit
  rows<<<n, std::min(width, 1024)>>>(data, width);
  rows<<<n, threads>>>(data, width);
  fill<<<256, (n + 255) / 256>>>(data, n);  // expect: block-limit
}

void shared_bytes(float* data, int width, int threads) {
  rows<<<1, 32, 64 * 1024>>>(data, width);  // expect: shared-memory-limit
  rows<<<1, threads, threads * sizeof(float)>>>(data, width);
  const size_t bytes = width * sizeof(float);
  if (bytes <= 48 * 1024) rows<<<1, 32, bytes>>>(data, width);
}

__global__ void by_reference(const float& scale, float* data) { data[0] *= scale; }  // expect: host-pointer

void copies(int n) {
  std::vector<float> host(n);
  float* device;
  cudaMalloc((void**)&device, 4096);
  cudaMemset(&device, 0, 4096);  // expect: host-pointer
  cudaMemcpy(host.data(), device, 4096, cudaMemcpyHostToDevice);  // expect: host-pointer
  cudaMemcpy(host.data(), device, 4096, cudaMemcpyDeviceToHost);
  fill<<<1, 32>>>(host.data(), n);  // expect: host-pointer
}
