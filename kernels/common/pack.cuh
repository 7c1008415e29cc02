// 16-byte loads and stores that are safe at any length and alignment.
//
// A pack is the run of adjacent elements that one thread moves at a time. It moves as one access
// when it lies inside its row at an aligned address, and element by element otherwise.
#pragma once

#include "host.cuh"

namespace nfc {

// Elements of T in 16 bytes.
template <typename T>
constexpr int kWidth = 16 / sizeof(T);

template <typename T, int N = kWidth<T>>
struct alignas(smaller<size_t>(16, N * sizeof(T))) Pack {
  T at[N];
};

// A pack of T, widened for arithmetic.
template <typename T>
using Floats = Pack<float, kWidth<T>>;

// How many elements of the pack at `col` come before `end`.
template <typename T, int N = kWidth<T>>
__device__ int count_before(int64_t col, int64_t end) {
  return col < end ? static_cast<int>(smaller<int64_t>(end - col, N)) : 0;
}

// The same bytes as another type. nvcc defines reading a union through its other member.
template <typename To, typename From>
__device__ To reinterpret(const From &from) {
  static_assert(sizeof(To) == sizeof(From));
  const union {
    From from;
    To to;
  } both{from};
  return both.to;
}

template <typename T, int N>
__device__ bool moves_whole(const T *row, int64_t col, int64_t cols) {
  const bool aligned = reinterpret_cast<uintptr_t>(row + col) % alignof(Pack<T, N>) == 0;
  return aligned && col >= 0 && col + N <= cols;
}

// Reads row[col] to row[col + N - 1]. Elements outside [0, cols) read as zero.
template <typename T, int N = kWidth<T>>
__device__ Pack<T, N> load(const T *row, int64_t col, int64_t cols) {
  // The branches meet as whole words. As elements they would be unpacked inside the first branch,
  // which waits for the load, and a thread could never have two loads in flight.
  using Words = Pack<uint32_t, N * sizeof(T) / 4>;
  Words words;
  if (moves_whole<T, N>(row, col, cols)) {
    words = *reinterpret_cast<const Words *>(row + col);
  } else {
    const int first = count_before<T, N>(col, 0);
    const int count = count_before<T, N>(col, cols);
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      pack.at[i] = i >= first && i < count ? row[col + i] : T{};
    }
    words = reinterpret<Words>(pack);
  }
  return reinterpret<Pack<T, N>>(words);
}

// Reads a pack of matrix[row], where a null matrix is all zeros.
template <typename T>
__device__ Pack<T> load_if_present(const T *matrix, int64_t row, int64_t col, int64_t cols) {
  using Words = Pack<uint32_t>;
  const Words words = matrix ? reinterpret<Words>(load(matrix + row * cols, col, cols)) : Words{};
  return reinterpret<Pack<T>>(words);
}

// Writes row[col] to row[col + N - 1], leaving out elements outside [0, cols).
template <typename T, int N>
__device__ void store(T *row, int64_t col, int64_t cols, const Pack<T, N> &pack) {
  if (moves_whole<T, N>(row, col, cols)) {
    *reinterpret_cast<Pack<T, N> *>(row + col) = pack;
    return;
  }
  const int first = count_before<T, N>(col, 0);
  const int count = count_before<T, N>(col, cols);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i >= first && i < count) {
      row[col + i] = pack.at[i];
    }
  }
}

// Named conversions, because PyTorch's build flags take the implicit ones away.
__device__ inline float to_float(float x) { return x; }
__device__ inline float to_float(__half x) { return __half2float(x); }
__device__ inline float to_float(__nv_bfloat16 x) { return __bfloat162float(x); }

__device__ inline void round_into(float &to, float x) { to = x; }
__device__ inline void round_into(__half &to, float x) { to = __float2half(x); }
__device__ inline void round_into(__nv_bfloat16 &to, float x) { to = __float2bfloat16(x); }

template <typename To, typename From, int N>
__device__ Pack<To, N> convert(const Pack<From, N> &pack) {
  Pack<To, N> converted;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    round_into(converted.at[i], to_float(pack.at[i]));
  }
  return converted;
}

template <typename T, int N = kWidth<T>>
__device__ Pack<float, N> load_floats(const T *row, int64_t col, int64_t cols) {
  return convert<float>(load<T, N>(row, col, cols));
}

template <typename T, int N>
__device__ void store_floats(T *row, int64_t col, int64_t cols, const Pack<float, N> &values) {
  store(row, col, cols, convert<T>(values));
}

} // namespace nfc
