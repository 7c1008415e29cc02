#include "softmax.h"

#include "../reduce/rows.cuh"

namespace nfc {
namespace {

template <typename T>
struct Mask {
  const uint8_t *visible;
  const T *bias;
  int64_t rows_per_batch;
  int64_t queries;
  int64_t batch_stride; // In rows of the mask; 0 where it is broadcast.
  int64_t query_stride;
  bool causal;
};

template <typename T>
__device__ Floats<T> apply_arrays(const Mask<T> &mask, int64_t mask_row, int64_t col, int64_t cols,
                                  Floats<T> score) {
  if (mask.bias) {
    const Floats<T> bias = load_floats(mask.bias + mask_row * cols, col, cols);
#pragma unroll
    for (int i = 0; i < kWidth<T>; ++i) {
      score.at[i] += bias.at[i];
    }
  }
  if (mask.visible) {
    const auto visible = load<uint8_t, kWidth<T>>(mask.visible + mask_row * cols, col, cols);
#pragma unroll
    for (int i = 0; i < kWidth<T>; ++i) {
      score.at[i] = visible.at[i] ? score.at[i] : -INFINITY;
    }
  }
  return score;
}

// Reading mask arrays takes registers, so the plain and causal cases get a kernel without it.
template <typename T, bool kMaskArrays>
__global__ void __launch_bounds__(kLargestTeam)
    softmax_forward_kernel(T *y, const T *x, Mask<T> mask, int64_t rows, int64_t cols,
                           float scale) {
  for_each_row(rows, [&](int64_t row) {
    const int64_t query = row % mask.queries;
    const int64_t mask_row =
        row / mask.rows_per_batch * mask.batch_stride + query * mask.query_stride;
    // Columns from `end` on are hidden, and are not read.
    const int64_t end = mask.causal ? query + 1 + cols - mask.queries : cols;

    const auto inputs =
        hold_row<T>(end, [&](int64_t col) { return load(x + row * cols, col, cols); });
    const auto scores = inputs.map([&](int64_t col, const Pack<T> &input) {
      Floats<T> score = convert<float>(input);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        // Rounded here. Fused into the subtraction below, a huge score could exceed the maximum.
        score.at[i] = __fmul_rn(score.at[i], scale);
      }
      if constexpr (kMaskArrays) {
        score = apply_arrays(mask, mask_row, col, cols, score);
      }
      const int count = count_before<T>(col, end);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        score.at[i] = i < count ? score.at[i] : -INFINITY;
      }
      return score;
    });

    float largest = -INFINITY;
    scores.for_each([&](int64_t, const Floats<T> &score) {
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        largest = fmaxf(largest, score.at[i]);
      }
    });
    largest = team_reduce(largest, Max{});
    // In a fully masked row, -infinity minus itself would be NaN.
    const float shift = largest == -INFINITY ? 0.0f : largest;

    const auto weights = scores.map([&](int64_t, Floats<T> score) {
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        score.at[i] = __expf(score.at[i] - shift);
      }
      return score;
    });
    float sum = 0.0f;
    weights.for_each([&](int64_t, const Floats<T> &weight) {
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        sum += weight.at[i];
      }
    });
    sum = team_reduce(sum, Sum{});
    const float inverse = sum == 0.0f ? 0.0f : 1.0f / sum;

    weights.for_each([&](int64_t col, Floats<T> weight) {
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        weight.at[i] *= inverse;
      }
      store_floats(y + row * cols, col, cols, weight);
    });
    for (int64_t k = 0; mask.causal && pack_column<T>(k) < cols; ++k) {
      if (pack_column<T>(k) >= end) {
        store(y + row * cols, pack_column<T>(k), cols, Pack<T>{});
      }
    }
  });
}

template <typename T>
__global__ void __launch_bounds__(kLargestTeam)
    softmax_backward_kernel(T *dx, const T *dy, const T *y, int64_t rows, int64_t cols,
                            float scale) {
  for_each_row(rows, [&](int64_t row) {
    const auto outputs = hold_row<T>(cols, [&](int64_t col) {
      return WithGradient<T>{load(y + row * cols, col, cols), load(dy + row * cols, col, cols)};
    });

    float dot = 0.0f;
    outputs.for_each([&](int64_t, const WithGradient<T> &output) {
      const Floats<T> value = convert<float>(output.value);
      const Floats<T> gradient = convert<float>(output.gradient);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        dot += value.at[i] * gradient.at[i];
      }
    });
    dot = team_reduce(dot, Sum{});

    outputs.for_each([&](int64_t col, const WithGradient<T> &output) {
      const Floats<T> value = convert<float>(output.value);
      Floats<T> gradient = convert<float>(output.gradient);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        gradient.at[i] = scale * value.at[i] * (gradient.at[i] - dot);
      }
      store_floats(dx + row * cols, col, cols, gradient);
    });
  });
}

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_softmax_forward(NfcDtype dtype, void *y, const void *x, int64_t rows, int64_t cols,
                                float scale, cudaStream_t stream) {
  return nfc_masked_softmax_forward(dtype, y, x, nullptr, nullptr, 1, 1, rows, cols, 1, 1, false,
                                    scale, stream);
}

cudaError_t nfc_masked_softmax_forward(NfcDtype dtype, void *y, const void *x,
                                       const uint8_t *visible, const void *bias, int64_t batch,
                                       int64_t heads, int64_t queries, int64_t keys,
                                       int64_t mask_batch, int64_t mask_queries, bool causal,
                                       float scale, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({batch, heads, queries, keys}) && isfinite(scale));
  NFC_REQUIRE(mask_batch == 1 || mask_batch == batch);
  NFC_REQUIRE(mask_queries == 1 || mask_queries == queries);
  const int64_t rows = batch * heads * queries;
  NFC_REQUIRE(present(rows * keys, {y, x}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const int64_t batch_stride = mask_batch == 1 ? 0 : mask_queries;
    const int64_t query_stride = mask_queries == 1 ? 0 : 1;
    const Mask<T> mask{
        visible, static_cast<const T *>(bias), heads * queries, queries, batch_stride, query_stride,
        causal};
    const RowLaunch launch = row_launch<T>(rows, keys);
    const auto kernel =
        visible || bias ? softmax_forward_kernel<T, true> : softmax_forward_kernel<T, false>;
    kernel<<<launch.grid, launch.block, 0, stream>>>(static_cast<T *>(y), static_cast<const T *>(x),
                                                     mask, rows, keys, scale);
    return cudaGetLastError();
  });
}

cudaError_t nfc_softmax_backward(NfcDtype dtype, void *dx, const void *dy, const void *y,
                                 int64_t rows, int64_t cols, float scale, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}) && isfinite(scale));
  NFC_REQUIRE(present(rows * cols, {dx, dy, y}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const RowLaunch launch = row_launch<T>(rows, cols);
    softmax_backward_kernel<<<launch.grid, launch.block, 0, stream>>>(
        static_cast<T *>(dx), static_cast<const T *>(dy), static_cast<const T *>(y), rows, cols,
        scale);
    return cudaGetLastError();
  });
}
