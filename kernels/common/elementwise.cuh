// Runs an operation once for each pack of a matrix.
#pragma once

#include "pack.cuh"

namespace nfc {

template <typename T, typename Operation>
static __global__ void __launch_bounds__(kBlockSize)
    elementwise_kernel(Operation operation, int64_t rows, int64_t cols) {
  const int64_t packs_per_row = ceil_div(cols, kWidth<T>);
  const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t pack = first; pack < rows * packs_per_row; pack += stride) {
    operation(pack / packs_per_row, pack % packs_per_row * kWidth<T>);
  }
}

// Calls operation(row, col) on the device, in no order, for col = 0, kWidth<T>, ... below cols.
template <typename T, typename Operation>
cudaError_t for_each_pack(Operation operation, int64_t rows, int64_t cols, cudaStream_t stream) {
  const int64_t packs = rows * ceil_div(cols, kWidth<T>);
  if (packs == 0) {
    return cudaSuccess;
  }
  const unsigned blocks = grid_size(ceil_div(packs, kBlockSize));
  elementwise_kernel<T><<<blocks, kBlockSize, 0, stream>>>(operation, rows, cols);
  return cudaGetLastError();
}

} // namespace nfc
