#include "transform.h"

#include "../common/elementwise.cuh"

namespace nfc {
namespace {

template <typename T>
__device__ Pack<T> add(const Pack<T> &a, const Pack<T> &b) {
  Floats<T> sum;
#pragma unroll
  for (int i = 0; i < kWidth<T>; ++i) {
    sum.at[i] = to_float(a.at[i]) + to_float(b.at[i]);
  }
  return convert<T>(sum);
}

template <typename T>
struct Add {
  T *sum;
  const T *a;
  const T *b;
  int64_t count;

  __device__ void operator()(int64_t, int64_t col) const {
    store(sum, col, count, add(load(a, col, count), load(b, col, count)));
  }
};

// Copies a dense matrix into one whose rows are `pitch` apart.
template <typename T>
struct CopyRows {
  T *to;
  const T *from;
  int64_t cols;
  int64_t pitch;

  __device__ void operator()(int64_t row, int64_t col) const {
    store(to + row * pitch, col, cols, load(from + row * cols, col, cols));
  }
};

// Both layouts are matrices with a head vector in each row.
struct HeadLayout {
  int64_t batch;
  int64_t tokens;
  int64_t parts;
  int64_t heads;
  int64_t head_size;

  __device__ int64_t split_row(int64_t merged_row) const {
    const int64_t head = merged_row % heads;
    const int64_t part = merged_row / heads % parts;
    const int64_t token = merged_row / heads / parts % tokens;
    const int64_t sequence = merged_row / heads / parts / tokens;
    return ((part * batch + sequence) * heads + head) * tokens + token;
  }
};

template <typename T>
struct SplitHeads {
  T *split;
  const T *merged;
  const T *bias;
  HeadLayout layout;

  __device__ void operator()(int64_t row, int64_t col) const {
    const int64_t cols = layout.head_size;
    const Pack<T> value = load(merged + row * cols, col, cols);
    const Pack<T> shift = load_if_present(bias, row % (layout.parts * layout.heads), col, cols);
    store(split + layout.split_row(row) * cols, col, cols, add(value, shift));
  }
};

template <typename T>
struct MergeHeads {
  T *merged;
  const T *split;
  HeadLayout layout;

  __device__ void operator()(int64_t row, int64_t col) const {
    const int64_t cols = layout.head_size;
    store(merged + row * cols, col, cols, load(split + layout.split_row(row) * cols, col, cols));
  }
};

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_add(NfcDtype dtype, void *sum, const void *a, const void *b, int64_t count,
                    cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({count}) && present(count, {sum, a, b}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const Add<T> operation{static_cast<T *>(sum), static_cast<const T *>(a),
                           static_cast<const T *>(b), count};
    return for_each_pack<T>(operation, 1, count, stream);
  });
}

cudaError_t nfc_concatenate(NfcDtype dtype, void *joined, const void *a, const void *b,
                            int64_t outer, int64_t a_middle, int64_t b_middle, int64_t inner,
                            cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({outer, a_middle, inner}) && valid_shape({outer, b_middle, inner}));
  const int64_t a_cols = a_middle * inner;
  const int64_t b_cols = b_middle * inner;
  NFC_REQUIRE(present(outer * a_cols, {joined, a}) && present(outer * b_cols, {joined, b}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const CopyRows<T> left{static_cast<T *>(joined), static_cast<const T *>(a), a_cols,
                           a_cols + b_cols};
    const CopyRows<T> right{left.to + a_cols, static_cast<const T *>(b), b_cols, left.pitch};
    NFC_TRY(for_each_pack<T>(left, outer, a_cols, stream));
    return for_each_pack<T>(right, outer, b_cols, stream);
  });
}

cudaError_t nfc_split_heads(NfcDtype dtype, void *split, const void *merged, const void *bias,
                            int64_t batch, int64_t tokens, int64_t parts, int64_t heads,
                            int64_t head_size, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({batch, tokens, parts, heads, head_size}));
  const int64_t rows = batch * tokens * parts * heads;
  NFC_REQUIRE(present(rows * head_size, {split, merged}));
  const HeadLayout layout{batch, tokens, parts, heads, head_size};
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const SplitHeads<T> operation{static_cast<T *>(split), static_cast<const T *>(merged),
                                  static_cast<const T *>(bias), layout};
    return for_each_pack<T>(operation, rows, head_size, stream);
  });
}

cudaError_t nfc_merge_heads(NfcDtype dtype, void *merged, const void *split, int64_t batch,
                            int64_t tokens, int64_t parts, int64_t heads, int64_t head_size,
                            cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({batch, tokens, parts, heads, head_size}));
  const int64_t rows = batch * tokens * parts * heads;
  NFC_REQUIRE(present(rows * head_size, {merged, split}));
  const HeadLayout layout{batch, tokens, parts, heads, head_size};
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const MergeHeads<T> operation{static_cast<T *>(merged), static_cast<const T *>(split), layout};
    return for_each_pack<T>(operation, rows, head_size, stream);
  });
}
