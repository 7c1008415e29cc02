// The pieces of a tiled product: operand tiles in shared memory, and one warp's sums.
//
// An operand is addressed as (index, k), where k is the axis that is summed over, and index is a
// row of the result for the left operand and a column for the right.
#pragma once

#include <cuda_pipeline_primitives.h>

#include <type_traits>

#include "../common/pack.cuh"

namespace nfc {

// A block computes kTileSize x kTileSize results, and each of its 8 warps kWarpRows x kWarpCols.
constexpr int kTileSize = 128;
constexpr int kWarpRows = 64;
constexpr int kWarpCols = 32;

template <typename T>
constexpr int kTileDepth = 4 * kWidth<T>;

// A tile keeps the layout of its matrix: [index, k], or [k, index] if kTransposed.
template <typename T, bool kTransposed>
struct alignas(16) Tile {
  static constexpr int kRows = kTransposed ? kTileDepth<T> : kTileSize;
  static constexpr int kCols = kTransposed ? kTileSize : kTileDepth<T>;

  // One pack of padding puts eight successive rows in different banks.
  T data[kRows][kCols + kWidth<T>];

  __device__ const T &at(int index, int k) const {
    return kTransposed ? data[k][index] : data[index][k];
  }

  // Starts to copy the tile at (index, k), with zeros where it overhangs the matrix. The caller
  // commits the copies, waits for them, and then needs a barrier.
  __device__ void fetch(const T *matrix, int64_t index, int64_t k, int64_t extent, int64_t depth) {
    constexpr int kPacksPerRow = kCols / kWidth<T>;
    const int64_t rows = kTransposed ? depth : extent;
    const int64_t cols = kTransposed ? extent : depth;
    for (int pack = threadIdx.x; pack < kRows * kPacksPerRow; pack += kBlockSize) {
      const int tile_row = pack / kPacksPerRow;
      const int tile_col = pack % kPacksPerRow * kWidth<T>;
      const int64_t row = (kTransposed ? k : index) + tile_row;
      const int64_t col = (kTransposed ? index : k) + tile_col;
      auto *to = reinterpret_cast<Pack<T> *>(&data[tile_row][tile_col]);
      if (row >= rows || col >= cols) {
        *to = Pack<T>{};
      } else if (moves_whole<T, kWidth<T>>(matrix + row * cols, col, cols)) {
        __pipeline_memcpy_async(to, matrix + row * cols + col, sizeof(Pack<T>));
      } else {
        *to = load(matrix + row * cols, col, cols);
      }
    }
  }

  // The 16 x 16 fragment at (index, k), as the 8 x 8 pieces (0, 0), (8, 0), (0, 8) and (8, 8).
  __device__ Pack<uint32_t> fragment(int index, int k) const {
    // Each lane gives the address of one stored row of one piece.
    const int line = threadIdx.x % 8;
    const int piece = threadIdx.x % kWarpSize / 8;
    const T *start = &at(index + piece % 2 * 8 + (kTransposed ? 0 : line),
                         k + piece / 2 * 8 + (kTransposed ? line : 0));
    const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(start));
    Pack<uint32_t> pieces;
    if constexpr (kTransposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(pieces.at[0]), "=r"(pieces.at[1]), "=r"(pieces.at[2]), "=r"(pieces.at[3])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(pieces.at[0]), "=r"(pieces.at[1]), "=r"(pieces.at[2]), "=r"(pieces.at[3])
                   : "r"(address)
                   : "memory");
    }
    return pieces;
  }
};

// Adds the product of a 16 x 16 fragment and 8 columns to a 16 x 8 piece of the result.
template <typename T>
__device__ void mma(Pack<float, 2> &top, Pack<float, 2> &bottom, const Pack<uint32_t> &left,
                    uint32_t right_low, uint32_t right_high) {
  if constexpr (std::is_same_v<T, __half>) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(top.at[0]), "+f"(top.at[1]), "+f"(bottom.at[0]), "+f"(bottom.at[1])
                 : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]),
                   "r"(right_low), "r"(right_high));
  } else {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(top.at[0]), "+f"(top.at[1]), "+f"(bottom.at[0]), "+f"(bottom.at[1])
                 : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]),
                   "r"(right_low), "r"(right_high));
  }
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
constexpr bool kHasMma = true;
#else
constexpr bool kHasMma = false;
#endif

// One thread's share of its warp's results, in the layout that mma gives: two adjacent columns of
// each 8 x 8 piece.
template <typename T>
struct WarpSums {
  static constexpr int kDown = kWarpRows / 8;
  static constexpr int kAcross = kWarpCols / 8;
  Pack<float, 2> pieces[kDown][kAcross];

  // Positions within the block's tile.
  __device__ static int warp_row() {
    return threadIdx.x / kWarpSize / (kTileSize / kWarpCols) * kWarpRows;
  }
  __device__ static int warp_col() {
    return threadIdx.x / kWarpSize % (kTileSize / kWarpCols) * kWarpCols;
  }
  __device__ static int row(int down) {
    return warp_row() + down * 8 + threadIdx.x % kWarpSize / 4;
  }
  __device__ static int col(int across) { return warp_col() + across * 8 + threadIdx.x % 4 * 2; }

  template <typename Left, typename Right>
  __device__ void add_product(const Left &left, const Right &right) {
    if constexpr (kHasMma && sizeof(T) == 2) {
#pragma unroll
      for (int k = 0; k < kTileDepth<T>; k += 16) {
        add_with_mma(left, right, k);
      }
    } else {
#pragma unroll 1
      for (int k = 0; k < kTileDepth<T>; ++k) {
        add_with_fma(left, right, k);
      }
    }
  }

  template <typename Left, typename Right>
  __device__ void add_with_mma(const Left &left, const Right &right, int k) {
    const Pack<uint32_t> columns[] = {right.fragment(warp_col(), k),
                                      right.fragment(warp_col() + 16, k)};
#pragma unroll
    for (int down = 0; down < kDown; down += 2) {
      const Pack<uint32_t> rows = left.fragment(warp_row() + down * 8, k);
#pragma unroll
      for (int across = 0; across < kAcross; ++across) {
        const uint32_t *words = columns[across / 2].at + across % 2;
        mma<T>(pieces[down][across], pieces[down + 1][across], rows, words[0], words[2]);
      }
    }
  }

  template <typename Left, typename Right>
  __device__ void add_with_fma(const Left &left, const Right &right, int k) {
    float columns[kAcross][2];
#pragma unroll
    for (int across = 0; across < kAcross; ++across) {
      columns[across][0] = to_float(right.at(col(across), k));
      columns[across][1] = to_float(right.at(col(across) + 1, k));
    }
#pragma unroll
    for (int down = 0; down < kDown; ++down) {
      const auto factor = to_float(left.at(row(down), k));
#pragma unroll
      for (int across = 0; across < kAcross; ++across) {
        pieces[down][across].at[0] += factor * columns[across][0];
        pieces[down][across].at[1] += factor * columns[across][1];
      }
    }
  }

  // Writes the part that lies inside a [rows, cols] matrix, for the tile at (first_row, first_col).
  __device__ void write(T *matrix, int64_t first_row, int64_t first_col, int64_t rows,
                        int64_t cols) const {
#pragma unroll
    for (int down = 0; down < kDown; ++down) {
#pragma unroll
      for (int across = 0; across < kAcross; ++across) {
        if (first_row + row(down) < rows) {
          store_floats(matrix + (first_row + row(down)) * cols, first_col + col(across), cols,
                       pieces[down][across]);
        }
      }
    }
  }
};

} // namespace nfc
