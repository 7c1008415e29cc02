__device__ float block_max(float v) {
  __shared__ float slots[32];
  for (int d = 16; d > 0; d >>= 1) v = fmaxf(v, __shfl_xor_sync(~0u, v, d));
  if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = v;
  __syncthreads();
  v = threadIdx.x % 32 < blockDim.x / 32 ? slots[threadIdx.x % 32] : 0.f;
  for (int d = 16; d > 0; d >>= 1) v = fmaxf(v, __shfl_xor_sync(~0u, v, d));
  return v;
}

__global__ void quantise(const float* in, signed char* out, int width) {
  float peak = 0.f;
  for (int c = threadIdx.x; c < width; c += blockDim.x) peak = fmaxf(peak, fabsf(in[c]));
  const float scale = block_max(peak) / 127.f;
  for (int c = threadIdx.x; c < width; c += blockDim.x) out[c] = in[c] / scale;  // expect: unguarded-maximum
}

__global__ void quantise_tested(const float* in, signed char* out, int width) {
  float peak = 0.f;
  for (int c = 0; c < width; ++c)
    if (fabsf(in[c]) > peak) peak = fabsf(in[c]);
  const float scale = peak / 127.f;
  const float inverse = scale ? 1.f / scale : 0.f;
  for (int c = 0; c < width; ++c) out[c] = in[c] * inverse + in[c] / (peak + 1e-6f);
}

__global__ void quantise_floored(const float* in, signed char* out, int width) {
  float peak = 1e-8f;
  for (int c = 0; c < width; ++c) peak = fmaxf(peak, fabsf(in[c]));
  out[0] = in[0] / peak;
}

__global__ void softmax_through_memory(const float* in, float* out, int width, float scale) {
  float sum = 0.f;
  for (int c = threadIdx.x; c < width; c += 32) {
    out[c] = __expf(in[c] * scale);  // expect: unstable-softmax
    sum += out[c];
  }
  for (int d = 16; d > 0; d >>= 1) sum += __shfl_xor_sync(~0u, sum, d);
  const float inverse = 1.f / sum;
  for (int c = threadIdx.x; c < width; c += 32) out[c] *= inverse;
}

__global__ void log_sum_exp(const float* in, float* out, int width) {
  float sum = 0.f;
  for (int c = 0; c < width; ++c) sum += expf(in[c]);  // expect: unstable-softmax
  *out = logf(sum);
}

__global__ void sigmoid(float* data) {
  data[threadIdx.x] = expf(data[threadIdx.x]) / (1.f + expf(data[threadIdx.x]));
}
