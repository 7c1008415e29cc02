// One program with many parts, of which its argument chooses one.
#include <cooperative_groups.h>

#include <cassert>
#include <cstdio>
#include <string>

int twice(int); // In helper.cpp.

#define REQUIRE(condition)                                                                         \
  if (!(condition))                                                                                \
  return std::printf("failed at line %d\n", __LINE__), 9

__device__ int offsets[2] = {1, 2};
__managed__ int total;

__global__ void add(int *x, int amount) { x[threadIdx.x] += amount + offsets[1]; } // uninitialized-read
__global__ void __launch_bounds__(32) narrow() {}
__global__ void fails() { assert(threadIdx.x == 0); }
__global__ void sample(cudaTextureObject_t texture, float *x) { *x = tex1Dfetch<float>(texture, 0); }

__global__ void whole_grid(int *x) {
  x[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  atomicAdd(&total, x[gridDim.x - 1 - blockIdx.x]);
}

int runtime_calls() {
  int *device, *pinned, *managed, host[4] = {1, 2, 3, 4}, value = 0;
  size_t pitch;
  cudaStream_t stream;
  cudaEvent_t event;
  cudaDeviceProp properties;
  REQUIRE(!cudaGetDeviceProperties(&properties, 0) && properties.warpSize == 32);
  REQUIRE(!cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, 0));
  REQUIRE(value == properties.multiProcessorCount && properties.maxGridSize[1] == 65535);
  REQUIRE(!cudaStreamCreate(&stream) && !cudaEventCreate(&event) && !cudaEventRecord(event, stream));
  REQUIRE(!cudaMallocPitch(&device, &pitch, 8, 2) && !cudaMallocHost(&pinned, 16));
  REQUIRE(!cudaMemcpy2D(device, pitch, host, 8, 8, 2, cudaMemcpyHostToDevice));
  REQUIRE(!cudaMemcpyToSymbol(offsets, host + 3, 4, 4));
  add<<<1, 2, 0, stream>>>(device + pitch / 4, 10);
  REQUIRE(!cudaMemcpyAsync(pinned, device + pitch / 4, 8, cudaMemcpyDefault, stream));
  REQUIRE(!cudaStreamSynchronize(stream) && pinned[0] == 17 && pinned[1] == 18);
  REQUIRE(!cudaHostRegister(host, sizeof host, 0));
  const cudaLaunchConfig_t configuration = {1, 4, 0, stream};
  REQUIRE(!cudaLaunchKernelEx(&configuration, add, host, 1) && host[3] == 9);
  REQUIRE(!cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, add, 256, 0) && value == 8);
  REQUIRE(!cudaMallocManaged(&managed, 400));
  void *arguments[] = {&managed};
  REQUIRE(!cudaLaunchCooperativeKernel((void *)whole_grid, 100, 1, arguments));
  REQUIRE(!cudaDeviceSynchronize() && total == 4950);
  REQUIRE(cudaSetDevice(1) == cudaErrorInvalidDevice && cudaFree(host) == cudaErrorInvalidValue);
  REQUIRE(cudaPeekAtLastError() && cudaGetLastError() && !cudaGetLastError());
  REQUIRE(cudaMalloc(&device, size_t(1) << 50) == cudaErrorMemoryAllocation);
  fails<<<1, 2>>>();
  REQUIRE(cudaDeviceSynchronize() == cudaErrorAssert && cudaMalloc(&device, 4) == cudaErrorAssert);
  REQUIRE(std::string(cudaGetErrorName(cudaErrorAssert)) == "cudaErrorAssert");
  return cudaDeviceReset() || cudaMalloc(&device, 4);
}

int main(int count, char **arguments) {
  const std::string part = arguments[1];
  int *x;
  cudaMalloc(&x, 16);
  if (part == "runtime")
    return runtime_calls();
  if (part == "echo")
    return std::printf("%s|%d\n", arguments[2], twice(count)), 7;
  if (part == "faults") {
    add<<<1, 4>>>(x, 1);
    cudaMemset(x, 0, 17); // out-of-bounds
    narrow<<<1, 64>>>(); // invalid-launch
    cudaFree(x);
    cudaFree(x); // use-after-free
  }
  for (cudaMemset(x, 0, part == "loop" ? 16 : 0); part == "loop";)
    add<<<1, 4>>>(x, 1);
  if (part == "texture")
    sample<<<1, 1>>>(0, (float *)x);
  if (cudaGraph_t graph; part == "graph")
    cudaGraphCreate(&graph, 0);
  return 0;
}
