// The frame of a kernel that reduces along rows.
//
// A team of blockDim.x threads works on one row. A team is a power-of-two part of a warp, with
// blockDim.y teams in a block, or else the whole block. Each thread keeps its first kHeldPacks
// packs in registers, so a row of up to 16 KiB is read once however many passes a kernel makes.
// The rest of a longer row is read again on each pass.
#pragma once

#include "../common/pack.cuh"
#include "collectives.cuh"

namespace nfc {

constexpr int kHeldPacks = 2;
constexpr int kLargestTeam = 512;

struct RowLaunch {
  dim3 grid;
  dim3 block;
};

template <typename T>
RowLaunch row_launch(int64_t rows, int64_t cols) {
  const int64_t wanted = smaller<int64_t>(ceil_div(cols, kHeldPacks * kWidth<T>), kLargestTeam);
  int team = 4; // Four packs fill two whole sectors of memory.
  while (team < wanted) {
    team += smaller(team, kWarpSize);
  }
  const int teams = team <= kWarpSize ? kBlockSize / team : 1;
  return {dim3(grid_size(ceil_div(rows, teams), team * teams)), dim3(team, teams)};
}

// Calls body(row) for each row of the caller's team.
template <typename Body>
__device__ void for_each_row(int64_t rows, Body body) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.y;
  for (int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y; row < rows; row += stride) {
    body(row);
  }
}

// Reduces over the caller's team. Every thread of the team gets the result.
template <typename Op>
__device__ float team_reduce(float value, Op op) {
  if (blockDim.x > kWarpSize) {
    return block_reduce(value, op);
  }
  return lanes_reduce(value, op, threadIdx.y * blockDim.x % kWarpSize, blockDim.x);
}

// The column at which the calling thread's k-th pack starts.
template <typename T>
__device__ int64_t pack_column(int64_t k) {
  return (k * blockDim.x + threadIdx.x) * kWidth<T>;
}

// One thread's share of a row, whose item at a column is fetch(col).
template <typename T, typename Item, typename Fetch>
struct HeldRow {
  int64_t cols;
  Fetch fetch;
  Item held[kHeldPacks];

  // Calls visit(col, item) for each of the thread's packs.
  template <typename Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll
    for (int k = 0; k < kHeldPacks; ++k) {
      if (pack_column<T>(k) < cols) {
        visit(pack_column<T>(k), held[k]);
      }
    }
    for (int64_t k = kHeldPacks; pack_column<T>(k) < cols; ++k) {
      visit(pack_column<T>(k), fetch(pack_column<T>(k)));
    }
  }

  // The row of change(col, item). Held items are changed now, and the others when they are read.
  template <typename Change>
  __device__ __forceinline__ auto map(Change change) const {
    auto changed = [fetch = fetch, change](int64_t col) { return change(col, fetch(col)); };
    HeldRow<T, decltype(changed(0)), decltype(changed)> row{cols, changed, {}};
#pragma unroll
    for (int k = 0; k < kHeldPacks; ++k) {
      if (pack_column<T>(k) < cols) {
        row.held[k] = change(pack_column<T>(k), held[k]);
      }
    }
    return row;
  }
};

// `fetch` should only load, so that all of a thread's loads are in flight together.
template <typename T, typename Fetch>
__device__ __forceinline__ auto hold_row(int64_t cols, Fetch fetch) {
  HeldRow<T, decltype(fetch(0)), Fetch> row{cols, fetch, {}};
#pragma unroll
  for (int k = 0; k < kHeldPacks; ++k) {
    if (pack_column<T>(k) < cols) {
      row.held[k] = fetch(pack_column<T>(k));
    }
  }
  return row;
}

// The item of a pass that reads a value and its gradient together.
template <typename T>
struct WithGradient {
  Pack<T> value;
  Pack<T> gradient;
};

} // namespace nfc
