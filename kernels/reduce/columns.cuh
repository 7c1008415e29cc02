// Sums down the columns of matrices whose elements are computed on the fly.
//
// The rows are dealt out to slabs. One kernel sums each slab into the workspace and a second sums
// the slabs, so there are no atomics, and the order of the additions depends only on the shape.
#pragma once

#include "../common/elementwise.cuh"

namespace nfc {

// A block covers kTileSide packs of kTileSide rows at a time.
constexpr int kTileSide = 16;
constexpr int kRowsPerSlab = 64;

// Writes sums.at[matrix][slab, col], for slabs that take turns at kTileSide rows each.
template <typename T, int kMatrices, typename Term>
static __global__ void __launch_bounds__(kBlockSize)
    column_sum_kernel(Term term, Pack<float *, kMatrices> sums, int64_t rows, int64_t cols,
                      int64_t slabs) {
  constexpr int kTileCols = kTileSide * kWidth<T>;
  using Terms = Pack<float, kMatrices * kWidth<T>>;
  __shared__ Terms of_thread[kTileSide][kTileSide];
  const int across = threadIdx.x % kTileSide;
  const int down = threadIdx.x / kTileSide;

  const int64_t tiles = ceil_div(cols, kTileCols);
  for (int64_t work = blockIdx.x; work < tiles * slabs; work += gridDim.x) {
    const int64_t slab = work / tiles;
    const int64_t tile_col = work % tiles * kTileCols;
    const int64_t col = tile_col + across * kWidth<T>;

    Terms sum{};
    for (int64_t row = slab * kTileSide + down; row < rows && col < cols;
         row += slabs * kTileSide) {
      const Terms terms = term(row, col);
#pragma unroll
      for (int i = 0; i < kMatrices * kWidth<T>; ++i) {
        sum.at[i] += terms.at[i];
      }
    }
    of_thread[down][across] = sum;
    __syncthreads();

    if (threadIdx.x < kTileCols && tile_col + threadIdx.x < cols) {
#pragma unroll
      for (int matrix = 0; matrix < kMatrices; ++matrix) {
        const int element = matrix * kWidth<T> + threadIdx.x % kWidth<T>;
        float total = 0.0f;
        for (int part = 0; part < kTileSide; ++part) {
          total += of_thread[part][threadIdx.x / kWidth<T>].at[element];
        }
        sums.at[matrix][slab * cols + tile_col + threadIdx.x] = total;
      }
    }
    __syncthreads(); // The next tile writes of_thread again.
  }
}

template <typename T>
struct MatrixTerm {
  const T *matrix;
  int64_t cols;

  __device__ Floats<T> operator()(int64_t row, int64_t col) const {
    return load_floats(matrix + row * cols, col, cols);
  }
};

template <typename T, int kMatrices, typename Term>
cudaError_t sum_slabs(Term term, Pack<float *, kMatrices> sums, int64_t rows, int64_t cols,
                      int64_t slabs, cudaStream_t stream) {
  const unsigned blocks = grid_size(ceil_div(cols, kTileSide * kWidth<T>) * slabs);
  column_sum_kernel<T><<<blocks, kBlockSize, 0, stream>>>(term, sums, rows, cols, slabs);
  return cudaGetLastError();
}

// Writes the column sums of kMatrices matrices, which are zero if there are no rows.
//
// term(row, col) returns kWidth<T> floats for each matrix in turn. It is called exactly once for
// each pack, so it may also store what it computes: that fuses a bias gradient into the pass that
// writes the gradient of the input. `workspace` holds kMatrices * NFC_COLUMN_SUM_SLABS * cols
// floats.
template <typename T, int kMatrices = 1, typename Term>
cudaError_t sum_columns(Term term, Pack<float *, kMatrices> sums, float *workspace, int64_t rows,
                        int64_t cols, cudaStream_t stream) {
  const int64_t slabs = smaller<int64_t>(ceil_div(rows, kRowsPerSlab), NFC_COLUMN_SUM_SLABS);
  if (slabs <= 1) {
    return sum_slabs<T>(term, sums, rows, cols, 1, stream);
  }
  Pack<float *, kMatrices> partials;
  for (int matrix = 0; matrix < kMatrices; ++matrix) {
    partials.at[matrix] = workspace + matrix * slabs * cols;
  }
  NFC_TRY(sum_slabs<T>(term, partials, rows, cols, slabs, stream));
  for (int matrix = 0; matrix < kMatrices; ++matrix) {
    const MatrixTerm<float> partial{partials.at[matrix], cols};
    NFC_TRY(sum_slabs<float>(partial, Pack<float *, 1>{sums.at[matrix]}, slabs, cols, 1, stream));
  }
  return cudaSuccess;
}

} // namespace nfc
