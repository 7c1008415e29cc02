#include "layer_norm.h"

#include "../reduce/columns.cuh"
#include "../reduce/rows.cuh"

namespace nfc {
namespace {

template <typename T>
__global__ void __launch_bounds__(kLargestTeam)
    layer_norm_forward_kernel(T *y, float *means, float *rstds, const T *x, const T *gamma,
                              const T *beta, int64_t rows, int64_t cols, float epsilon) {
  const float size = fmaxf(cols, 1.0f);
  for_each_row(rows, [&](int64_t row) {
    const auto inputs =
        hold_row<T>(cols, [&](int64_t col) { return load(x + row * cols, col, cols); });

    float sum = 0.0f;
    inputs.for_each([&](int64_t, const Pack<T> &input) {
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        sum += to_float(input.at[i]);
      }
    });
    const float mean = team_reduce(sum, Sum{}) / size;

    float squares = 0.0f;
    inputs.for_each([&](int64_t col, const Pack<T> &input) {
      const int count = count_before<T>(col, cols);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        const float centred = i < count ? to_float(input.at[i]) - mean : 0.0f;
        squares += centred * centred;
      }
    });
    const float rstd = rsqrtf(team_reduce(squares, Sum{}) / size + epsilon);

    inputs.for_each([&](int64_t col, const Pack<T> &input) {
      const Floats<T> scale = load_floats(gamma, col, cols);
      const Floats<T> shift = load_floats(beta, col, cols);
      Floats<T> value = convert<float>(input);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        value.at[i] = (value.at[i] - mean) * rstd * scale.at[i] + shift.at[i];
      }
      store_floats(y + row * cols, col, cols, value);
    });
    if (threadIdx.x == 0 && means) {
      means[row] = mean;
    }
    if (threadIdx.x == 0 && rstds) {
      rstds[row] = rstd;
    }
  });
}

// With n = (x - mean) * rstd and g = dy * gamma: dx = rstd * (g - average(g) - n * average(g * n)).
template <typename T>
__global__ void __launch_bounds__(kLargestTeam, 2)
    layer_norm_backward_kernel(T *dx, const T *dy, const T *x, const T *gamma, const float *means,
                               const float *rstds, int64_t rows, int64_t cols) {
  for_each_row(rows, [&](int64_t row) {
    const float mean = means[row];
    const float rstd = rstds[row];
    const auto inputs = hold_row<T>(cols, [&](int64_t col) {
      return WithGradient<T>{load(x + row * cols, col, cols), load(dy + row * cols, col, cols)};
    });

    // Past the end of the row g is 0, so those elements add nothing.
    float sum = 0.0f;
    float dot = 0.0f;
    inputs.for_each([&](int64_t col, const WithGradient<T> &input) {
      const Floats<T> scale = load_floats(gamma, col, cols);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        const float g = to_float(input.gradient.at[i]) * scale.at[i];
        sum += g;
        dot += g * (to_float(input.value.at[i]) - mean);
      }
    });
    const float offset = team_reduce(sum, Sum{}) / cols;
    const float slope = team_reduce(dot, Sum{}) * rstd / cols;

    inputs.for_each([&](int64_t col, const WithGradient<T> &input) {
      const Floats<T> scale = load_floats(gamma, col, cols);
      Floats<T> gradient = convert<float>(input.gradient);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        const float normalised = (to_float(input.value.at[i]) - mean) * rstd;
        gradient.at[i] = rstd * (gradient.at[i] * scale.at[i] - offset - normalised * slope);
      }
      store_floats(dx + row * cols, col, cols, gradient);
    });
  });
}

// What one pack adds to dgamma, followed by what it adds to dbeta.
template <typename T>
struct ParameterTerms {
  const T *dy;
  const T *x;
  const float *means;
  const float *rstds;
  int64_t cols;

  __device__ Pack<float, 2 * kWidth<T>> operator()(int64_t row, int64_t col) const {
    const Pack<T> input = load(x + row * cols, col, cols);
    const Floats<T> gradient = load_floats(dy + row * cols, col, cols);
    Pack<float, 2 * kWidth<T>> terms;
#pragma unroll
    for (int i = 0; i < kWidth<T>; ++i) {
      terms.at[i] = gradient.at[i] * (to_float(input.at[i]) - means[row]) * rstds[row];
      terms.at[kWidth<T> + i] = gradient.at[i];
    }
    return terms;
  }
};

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_layer_norm_forward(NfcDtype dtype, void *y, float *mean, float *rstd, const void *x,
                                   const void *gamma, const void *beta, int64_t rows, int64_t cols,
                                   float epsilon, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}) && epsilon > 0.0f);
  NFC_REQUIRE(present(rows * cols, {y, x, gamma, beta}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const RowLaunch launch = row_launch<T>(rows, cols);
    layer_norm_forward_kernel<<<launch.grid, launch.block, 0, stream>>>(
        static_cast<T *>(y), mean, rstd, static_cast<const T *>(x), static_cast<const T *>(gamma),
        static_cast<const T *>(beta), rows, cols, epsilon);
    return cudaGetLastError();
  });
}

cudaError_t nfc_layer_norm_backward(NfcDtype dtype, void *dx, float *dgamma, float *dbeta,
                                    const void *dy, const void *x, const void *gamma,
                                    const float *mean, const float *rstd, float *workspace,
                                    int64_t rows, int64_t cols, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}) && present(rows * cols, {dx, dy, x, gamma}));
  NFC_REQUIRE(present(rows, {mean, rstd}) && present(cols, {dgamma, dbeta, workspace}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const ParameterTerms<T> terms{static_cast<const T *>(dy), static_cast<const T *>(x), mean, rstd,
                                  cols};
    const RowLaunch launch = row_launch<T>(rows, cols);
    layer_norm_backward_kernel<<<launch.grid, launch.block, 0, stream>>>(
        static_cast<T *>(dx), terms.dy, terms.x, static_cast<const T *>(gamma), mean, rstd, rows,
        cols);
    NFC_TRY(cudaGetLastError());
    return sum_columns<T, 2>(terms, {dgamma, dbeta}, workspace, rows, cols, stream);
  });
}
