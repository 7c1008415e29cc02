__device__ void wait_for_all() { __syncthreads(); }  // expect: divergent-barrier

__global__ void in_helper(float* data) {
  if (threadIdx.x % 2 == 0) wait_for_all();
}

__global__ void uniform(float* data, int rows, bool flag) {
  __shared__ int stop;
  if (blockIdx.x >= rows) return;
  if (threadIdx.x == 0) stop = data[0] > 0.f;
  __syncthreads();
  if (flag) __syncthreads();
  if (stop) return;
  __syncthreads();
  if (threadIdx.x > 3) return;
  data[threadIdx.x] = 0.f;
}

__global__ void paired(float* data) {
  if (threadIdx.x < 32) {
    data[threadIdx.x] = 1.f;
    __syncthreads();
  } else {
    __syncthreads();
  }
}

__global__ void uneven_loop(float* data, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    data[i] += 1.f;
    __syncthreads();  // expect: divergent-barrier
  }
}

__global__ void even_loop(float* data) {
  for (int i = threadIdx.x; i < 512; i += 128) __syncthreads();
  if (threadIdx.x < 128) __syncthreads();
}
void run_even(float* data) { even_loop<<<1, 128>>>(data); }

__global__ void skips(const float* data, int steps) {
  for (int s = 0; s < steps; ++s) {
    if (data[s * 128 + threadIdx.x] == 0.f) continue;  // expect: divergent-barrier
    __syncthreads();
  }
}

__global__ void leaves_early(const float* in, float* out, int n) {
  __shared__ float s[256];
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i >= n) return;  // expect: divergent-barrier
  s[threadIdx.x] = in[i];
  __syncthreads();
  out[i] = s[255 - threadIdx.x];
}

__global__ void partial_warp(const float* in, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = __shfl_xor_sync(0xffffffff, in[i], 1);  // expect: shuffle-mask
}
__global__ void balloted(const float* in, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned mask = __ballot_sync(~0u, i < n);
  if (i < n) out[i] = __shfl_xor_sync(mask, in[i], 1);
  if (threadIdx.x < 32) out[0] = __shfl_down_sync(~0u, 1.f, 1);
  if (i / 32 < n) out[1] = __shfl_down_sync(~0u, 1.f, 1);
}
__global__ void half_mask(float* data) {
  data[threadIdx.x] = __shfl_xor_sync(0xffff, data[threadIdx.x], 1);  // expect: shuffle-mask
}
void run_masks(float* in, float* out, int n) {
  partial_warp<<<(n + 127) / 128, 128>>>(in, out, n);
  balloted<<<(n + 127) / 128, 128>>>(in, out, n);
  half_mask<<<1, 32>>>(in);
}
