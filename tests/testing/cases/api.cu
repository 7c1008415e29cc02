#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstdio>

template <typename T, int kFactor = 2> __global__ void scale_kernel(const T *x, T *y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    y[i] = T(kFactor * float(x[i]));
}

namespace ops {

template <typename T> cudaError_t scale(const T *x, T *y, int n, cudaStream_t stream) {
  if (n < 0)
    return cudaErrorInvalidValue;
  scale_kernel<<<(n + 31) / 32, 32, 0, stream>>>(x, y, n);
  return cudaGetLastError();
}

template cudaError_t scale(const float *, float *, int, cudaStream_t);
template cudaError_t scale(const __half *, __half *, int, cudaStream_t);
template cudaError_t scale(const __nv_bfloat16 *, __nv_bfloat16 *, int, cudaStream_t);

} // namespace ops

enum class Mode : uint8_t { kAdd, kSubtract };

struct Affine {
  float factor;
  double offset;
  Mode mode;
  __device__ float operator()(float x) const {
    return mode == Mode::kAdd ? x * factor + offset : x * factor - offset;
  }
};

template <typename F> __global__ void apply_kernel(float *x, F function) {
  x[threadIdx.x] = function(x[threadIdx.x]);
}

static void apply(float *x, int n, Affine function) { apply_kernel<<<1, n>>>(x, function); }

__global__ void gather_kernel(const float *const *rows, float *out) {
  out[threadIdx.x] = rows[threadIdx.x][0];
}

void copy_rows(float *const *rows, const int *lengths, int count, float *out) {
  for (int row = 0; row < count; out += lengths[row++])
    cudaMemcpy(out, rows[row], lengths[row] * sizeof(float), cudaMemcpyDeviceToDevice);
}

struct Mixed {
  float a, b;
  int c;
};

Mixed mix(int8_t small, Mixed in, __half half, double wide, bool flag, const char *text) {
  return {in.a + float(half), float(in.b + wide), in.c + small + flag + text[1]};
}

__global__ void greet_kernel() { printf("%s %5.2f %lld%%\n", "hello", 1.5, 1ll << 40); }

float read_on_the_host(const float *x) {
  return x[0]; // crashes
}

void leave() { exit(3); }

void defined_nowhere();
void call_what_is_missing() { defined_nowhere(); }
