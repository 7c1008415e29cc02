// Each function that takes no argument is a case. A line marked "expect" must be named by a finding
// of that rule, and nothing else may be found.
#include <cstdio>

constexpr int N = 2048, BYTES = 4 * N;

__global__ void fill(int *x, int value) { x[blockIdx.x * 256 + threadIdx.x] = value; } // FILL
__global__ void total(const int *x, int *sum) {
  atomicAdd(sum, x[blockIdx.x * 256 + threadIdx.x]); // TOTAL
}

struct Setting {
  int *x, *sums, *pinned, *managed;
  cudaStream_t a, b, loose;
  cudaEvent_t event;
  Setting() {
    cudaMalloc(&x, BYTES), cudaMalloc(&sums, 8);
    cudaMallocHost(&pinned, BYTES), cudaMallocManaged(&managed, BYTES);
    cudaMemset(x, 0, BYTES), cudaMemset(sums, 0, 8), cudaDeviceSynchronize();
    cudaStreamCreate(&a), cudaStreamCreate(&b), cudaEventCreate(&event);
    cudaStreamCreateWithFlags(&loose, cudaStreamNonBlocking);
  }
};

void kernels_on_two_streams() { // expect data-race FILL TOTAL
  Setting s;
  fill<<<8, 256, 0, s.a>>>(s.x, 1);
  total<<<8, 256, 0, s.a>>>(s.x, s.sums);
  total<<<8, 256, 0, s.b>>>(s.x, s.sums + 1);
}

void an_event_orders_streams() {
  Setting s;
  fill<<<8, 256, 0, s.a>>>(s.x, 1);
  cudaEventRecord(s.event, s.a);
  cudaStreamWaitEvent(s.b, s.event);
  total<<<8, 256, 0, s.a>>>(s.x, s.sums);
  total<<<8, 256, 0, s.b>>>(s.x, s.sums);
}

void an_event_recorded_too_early() { // expect data-race FILL TOTAL
  Setting s;
  cudaEventRecord(s.event, s.a);
  fill<<<8, 256, 0, s.a>>>(s.x, 1);
  cudaStreamWaitEvent(s.b, s.event);
  total<<<8, 256, 0, s.b>>>(s.x, s.sums);
}

void the_default_stream_orders_blocking_ones() {
  Setting s;
  fill<<<8, 256, 0, s.a>>>(s.x, 1);
  cudaEventRecord(s.event);
  fill<<<8, 256, 0, s.b>>>(s.x, 2);
  total<<<8, 256>>>(s.x, s.sums);
}

void memset_on_the_default_stream() { // expect data-race TOTAL
  Setting s;
  cudaMemset(s.sums, 0, 4); // expect data-race
  total<<<8, 256, 0, s.loose>>>(s.x, s.sums);
}

void copy_on_the_wrong_stream() { // expect data-race FILL
  Setting s;
  int host[4];
  fill<<<8, 256, 0, s.loose>>>(s.x, 1);
  cudaMemcpy(host, s.x + 7, sizeof host, cudaMemcpyDeviceToHost); // expect data-race
}

void halves_in_a_pipeline() {
  Setting s;
  for (int round = 0; round < 4; ++round) {
    const cudaStream_t stream = round % 2 ? s.a : s.loose;
    const int at = round % 2 * N / 2;
    cudaStreamSynchronize(stream);
    s.pinned[at] = round;
    cudaMemcpyAsync(s.x + at, s.pinned + at, BYTES / 2, cudaMemcpyDefault, stream);
    fill<<<4, 256, 0, stream>>>(s.x + at, round);
    cudaMemcpyAsync(s.pinned + at, s.x + at, BYTES / 2, cudaMemcpyDefault, stream);
  }
}

void freed_while_in_use() { // expect data-race FILL
  Setting s;
  fill<<<8, 256, 0, s.a>>>(s.x, 1);
  cudaFreeAsync(s.x, s.b); // expect data-race
}

void host_reads_before_the_copy_is_over() {
  Setting s;
  cudaMemcpyAsync(s.pinned, s.x, BYTES, cudaMemcpyDefault, s.a); // expect data-race
  cudaStreamSynchronize(s.b);
  std::printf("%d\n", s.pinned[5]); // expect data-race
}

void host_refills_what_is_being_copied() {
  Setting s;
  cudaMemcpyAsync(s.x, s.pinned, BYTES, cudaMemcpyDefault, s.a); // expect data-race
  const int first = s.pinned[0];
  s.pinned[1] = first; // expect data-race
}

void host_reads_before_the_kernel_is_over() {
  Setting s;
  fill<<<8, 256>>>(s.managed, 1);   // expect data-race
  std::printf("%d\n", *s.managed); // expect data-race
}

void host_works_beside_the_kernel() {
  Setting s;
  fill<<<2, 256, 0, s.a>>>(s.managed, 1);
  s.managed[512] = 2;
  cudaEventRecord(s.event, s.a);
  cudaEventSynchronize(s.event);
  total<<<8, 256>>>(s.managed, s.sums);
  std::printf("%d\n", *s.managed);
}

void result_that_no_kernel_wrote() {
  int *result, host;
  cudaMalloc(&result, 4);                               // expect uninitialized-read
  cudaMemcpy(&host, result, 4, cudaMemcpyDeviceToHost); // expect uninitialized-read
}

__global__ void greedy(float *x, int n) {
  float kept[100];
#pragma unroll
  for (int i = 0; i < 100; ++i)
    kept[i] = x[i];
  for (int round = 0; round < n; ++round)
#pragma unroll
    for (int i = 0; i < 100; ++i)
      kept[i] = kept[i] * kept[(i + 1) % 100] + threadIdx.x;
  if (kept[0] == 12345)
    x[0] = 0;
}

void too_many_registers() {
  Setting s;
  greedy<<<1, 1024>>>((float *)s.x, 1); // expect invalid-launch
}

void a_block_that_the_runtime_chose() {
  Setting s;
  int grid, block;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, greedy);
  greedy<<<1, block>>>((float *)s.x, 1);
}
