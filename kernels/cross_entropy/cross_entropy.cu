#include "cross_entropy.h"

#include <float.h>

#include "../reduce/rows.cuh"

namespace nfc {
namespace {

// The smoothed target distribution.
struct Smoothing {
  float on_target;
  float elsewhere;
};

Smoothing smooth(float smoothing, int64_t vocab) {
  if (vocab <= 1) {
    return {1.0f, 0.0f};
  }
  return {1.0f - smoothing, smoothing / (vocab - 1)};
}

// How many elements `row` lies past a 16-byte boundary. Packs start that far before the row, so
// that only its first and last are partial.
template <typename T>
__device__ int misalignment(const T *row) {
  return reinterpret_cast<uintptr_t>(row) / sizeof(T) % kWidth<T>;
}

template <typename T>
__global__ void __launch_bounds__(kLargestTeam)
    cross_entropy_forward_kernel(float *losses, float *log_sums, const T *logits,
                                 const int32_t *targets, int64_t rows, int64_t vocab,
                                 int32_t padding, Smoothing smoothing) {
  for_each_row(rows, [&](int64_t row) {
    const int32_t target = targets[row];
    const bool scored = target != padding && target >= 0 && target < vocab;
    const T *x = logits + row * vocab;
    const int lead = misalignment(x);

    // One pass: `exps` is the sum of exp(x - largest), rescaled whenever `largest` grows.
    float largest = -FLT_MAX;
    float exps = 0.0f;
    float total = 0.0f;
    for (int64_t k = 0; scored && pack_column<T>(k) - lead < vocab; ++k) {
      const int64_t col = pack_column<T>(k) - lead;
      Floats<T> value = load_floats(x, col, vocab);
      const int first = count_before<T>(col, 0);
      const int count = count_before<T>(col, vocab);
      const float previous = largest;
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        total += value.at[i];
        value.at[i] = i >= first && i < count ? value.at[i] : -INFINITY;
        largest = fmaxf(largest, value.at[i]);
      }
      exps *= __expf(previous - largest);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        exps += __expf(value.at[i] - largest);
      }
    }
    const float row_largest = team_reduce(largest, Max{});
    const float log_exps = logf(team_reduce(exps * __expf(largest - row_largest), Sum{}));
    total = team_reduce(total, Sum{});

    if (threadIdx.x == 0 && scored) {
      const float surprise = row_largest - to_float(x[target]) + log_exps;
      float loss = (smoothing.on_target - smoothing.elsewhere) * surprise;
      if (smoothing.elsewhere > 0.0f) { // Else a logit of -infinity would give 0 * infinity.
        loss += smoothing.elsewhere * vocab * (row_largest - total / vocab + log_exps);
      }
      losses[row] = loss;
      log_sums[row] = row_largest + log_exps;
    } else if (threadIdx.x == 0) {
      losses[row] = target == padding ? 0.0f : NAN;
      log_sums[row] = 0.0f;
    }
  });
}

template <typename T>
__global__ void __launch_bounds__(kLargestTeam)
    cross_entropy_backward_kernel(T *dlogits, const float *dlosses, const T *logits,
                                  const float *log_sums, const int32_t *targets, int64_t rows,
                                  int64_t vocab, int32_t padding, Smoothing smoothing) {
  for_each_row(rows, [&](int64_t row) {
    const int32_t target = targets[row];
    const float dloss = target >= 0 && target < vocab ? dlosses[row] : NAN;
    const float log_sum = log_sums[row];
    const T *x = logits + row * vocab;
    const int lead = misalignment(x);

    for (int64_t k = 0; pack_column<T>(k) - lead < vocab; ++k) {
      const int64_t col = pack_column<T>(k) - lead;
      Floats<T> value{};
      if (target != padding) {
        value = load_floats(x, col, vocab);
#pragma unroll
        for (int i = 0; i < kWidth<T>; ++i) {
          const float wanted = target - col == i ? smoothing.on_target : smoothing.elsewhere;
          value.at[i] = dloss * (__expf(value.at[i] - log_sum) - wanted);
        }
      }
      store_floats(dlogits + row * vocab, col, vocab, value);
    }
  });
}

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_cross_entropy_forward(NfcDtype dtype, float *losses, float *log_sums,
                                      const void *logits, const int32_t *targets, int64_t rows,
                                      int64_t vocab, int32_t padding, float smoothing,
                                      cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, vocab}) && smoothing >= 0.0f && smoothing <= 1.0f);
  NFC_REQUIRE(present(rows, {losses, log_sums, targets}) && present(rows * vocab, {logits}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const RowLaunch launch = row_launch<T>(rows, vocab);
    cross_entropy_forward_kernel<<<launch.grid, launch.block, 0, stream>>>(
        losses, log_sums, static_cast<const T *>(logits), targets, rows, vocab, padding,
        smooth(smoothing, vocab));
    return cudaGetLastError();
  });
}

cudaError_t nfc_cross_entropy_backward(NfcDtype dtype, void *dlogits, const float *dlosses,
                                       const void *logits, const float *log_sums,
                                       const int32_t *targets, int64_t rows, int64_t vocab,
                                       int32_t padding, float smoothing, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, vocab}) && smoothing >= 0.0f && smoothing <= 1.0f);
  NFC_REQUIRE(present(rows, {dlosses, log_sums, targets}) &&
              present(rows * vocab, {dlogits, logits}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const RowLaunch launch = row_launch<T>(rows, vocab);
    cross_entropy_backward_kernel<<<launch.grid, launch.block, 0, stream>>>(
        static_cast<T *>(dlogits), dlosses, static_cast<const T *>(logits), log_sums, targets, rows,
        vocab, padding, smooth(smoothing, vocab));
    return cudaGetLastError();
  });
}
