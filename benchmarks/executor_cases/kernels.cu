// Runs one of four kernels: `kernels NAME SIZE LAUNCHES`. Prints the best launch's seconds, a
// checksum of the output, and the peak memory that the launches added, in bytes.
#include <algorithm>
#include <cassert>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include <sys/resource.h>

__global__ void matrix_product(const float *a, const float *b, float *c, int n) {
  __shared__ float left[16][16], right[16][16];
  const int x = threadIdx.x, y = threadIdx.y;
  const int column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
  float sum = 0;
  for (int tile = 0; tile < n; tile += 16) {
    left[y][x] = a[row * n + tile + x];
    right[y][x] = b[(tile + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 16; ++k)
      sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__device__ float warp_sum(float value) {
  for (int step = 16; step > 0; step /= 2)
    value += __shfl_down_sync(~0u, value, step);
  return value;
}

__global__ void reduction(const float *a, const float *, float *c, int) {
  __shared__ float of_warp[8];
  const int t = threadIdx.x;
  const float sum = warp_sum(a[blockIdx.x * 256 + t]);
  if (t % 32 == 0)
    of_warp[t / 32] = sum;
  __syncthreads();
  if (t == 0) {
    float total = 0;
    for (int warp = 0; warp < 8; ++warp)
      total += of_warp[warp];
    c[blockIdx.x] = total;
  }
}

__global__ void elementwise(const float *a, const float *b, float *c, int n) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i < n)
    c[i] = 2 * a[i] + b[i];
}

__global__ void histogram(const float *a, const float *, float *c, int n) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i < n)
    atomicAdd((int *)c + int(a[i]), 1);
}

static long peak_memory() {
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

int main(int, char **arguments) {
  const std::string name = arguments[1];
  const int n = std::atoi(arguments[2]), launches = std::atoi(arguments[3]);
  const bool is_product = name == "matrix_product";
  const auto kernel = is_product            ? matrix_product
                      : name == "reduction" ? reduction
                      : name == "histogram" ? histogram
                                            : elementwise;
  std::vector<float> host(is_product ? n * n : n);
  for (size_t i = 0; i < host.size(); ++i)
    host[i] = i * 7 % 251;
  const size_t bytes = host.size() * sizeof(float);
  const long before = peak_memory();
  float *a, *b, *c;
  for (float **buffer : {&a, &b, &c}) {
    cudaMalloc(buffer, bytes);
    cudaMemcpy(*buffer, host.data(), bytes, cudaMemcpyHostToDevice);
  }
  double best = 1e9;
  for (int launch = 0; launch < launches; ++launch) {
    cudaMemset(c, 0, bytes);
    const auto start = std::chrono::steady_clock::now();
    if (is_product) {
      assert(n % 16 == 0);
      kernel<<<dim3(n / 16, n / 16), dim3(16, 16)>>>(a, b, c, n);
    } else {
      assert(n % 256 == 0);
      kernel<<<n / 256, 256>>>(a, b, c, n);
    }
    cudaDeviceSynchronize();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count());
  }
  cudaMemcpy(host.data(), c, bytes, cudaMemcpyDeviceToHost);
  double checksum = 0;
  for (const float &value : host)
    checksum += name == "histogram" ? *(const int *)&value : value;
  std::printf("%.9f %.0f %ld\n", best, checksum, peak_memory() - before);
}
