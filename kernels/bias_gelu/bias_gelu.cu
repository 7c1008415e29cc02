#include "bias_gelu.h"

#include "../common/gelu.cuh"
#include "../reduce/columns.cuh"

namespace nfc {
namespace {

template <typename T>
struct BiasGeluForward {
  T *y;
  const T *x;
  const T *bias;
  int64_t cols;

  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack<T> input = load(x + row * cols, col, cols);
    Floats<T> value = load_floats(bias, col, cols);
#pragma unroll
    for (int i = 0; i < kWidth<T>; ++i) {
      value.at[i] = gelu(to_float(input.at[i]) + value.at[i]);
    }
    store_floats(y + row * cols, col, cols, value);
  }
};

// Stores a pack of dx, and returns it to be summed into dbias.
template <typename T>
struct BiasGeluBackward {
  T *dx;
  const T *dy;
  const T *x;
  const T *bias;
  int64_t cols;

  __device__ Floats<T> operator()(int64_t row, int64_t col) const {
    const Pack<T> input = load(x + row * cols, col, cols);
    const Pack<T> shift = load(bias, col, cols);
    Floats<T> gradient = load_floats(dy + row * cols, col, cols);
#pragma unroll
    for (int i = 0; i < kWidth<T>; ++i) {
      gradient.at[i] *= gelu_slope(to_float(input.at[i]) + to_float(shift.at[i]));
    }
    store_floats(dx + row * cols, col, cols, gradient);
    return gradient;
  }
};

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_bias_gelu_forward(NfcDtype dtype, void *y, const void *x, const void *bias,
                                  int64_t rows, int64_t cols, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}) && present(rows * cols, {y, x, bias}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const BiasGeluForward<T> forward{static_cast<T *>(y), static_cast<const T *>(x),
                                     static_cast<const T *>(bias), cols};
    return for_each_pack<T>(forward, rows, cols, stream);
  });
}

cudaError_t nfc_bias_gelu_backward(NfcDtype dtype, void *dx, float *dbias, const void *dy,
                                   const void *x, const void *bias, float *workspace, int64_t rows,
                                   int64_t cols, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}) && present(rows * cols, {dx, dy, x, bias}));
  NFC_REQUIRE(present(cols, {dbias, workspace}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const BiasGeluBackward<T> backward{static_cast<T *>(dx), static_cast<const T *>(dy),
                                       static_cast<const T *>(x), static_cast<const T *>(bias),
                                       cols};
    return sum_columns<T>(backward, {dbias}, workspace, rows, cols, stream);
  });
}
