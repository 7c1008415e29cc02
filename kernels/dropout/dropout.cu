#include "dropout.h"

#include "../common/gelu.cuh"
#include "../reduce/columns.cuh"
#include "philox.cuh"

namespace nfc {
namespace {

constexpr int kWordsPerCounter = 4;

__device__ float activate(NfcActivation activation, float x) {
  if (activation == NFC_GELU) {
    return gelu(x);
  }
  return activation == NFC_RELU && x < 0.0f ? 0.0f : x;
}

template <typename T>
struct DropoutForward {
  T *y;
  uint8_t *mask;
  const T *x;
  const T *bias;
  const T *residual;
  int64_t cols;
  NfcActivation activation;
  float p;
  float scale;
  uint64_t seed;
  uint64_t offset;

  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack<T> input = load(x + row * cols, col, cols);
    const Pack<T> shift = load_if_present(bias, 0, col, cols);
    const Pack<T> added = load_if_present(residual, row, col, cols);

    // The generator runs while those loads are in flight.
    Pack<uint8_t, kWidth<T>> kept;
#pragma unroll
    for (int first = 0; first < kWidth<T>; first += kWordsPerCounter) {
      const int64_t counter =
          row * ceil_div(cols, kWordsPerCounter) + (col + first) / kWordsPerCounter;
      const Pack<uint32_t> words = philox(seed, counter, offset);
#pragma unroll
      for (int i = 0; i < kWordsPerCounter; ++i) {
        kept.at[first + i] = uniform(words.at[i]) > p;
      }
    }

    Floats<T> value = convert<float>(input);
#pragma unroll
    for (int i = 0; i < kWidth<T>; ++i) {
      const float active = activate(activation, value.at[i] + to_float(shift.at[i]));
      value.at[i] = (kept.at[i] ? active * scale : 0.0f) + to_float(added.at[i]);
    }
    store_floats(y + row * cols, col, cols, value);
    store(mask + row * cols, col, cols, kept);
  }
};

// Stores a pack of dx, and returns it to be summed into dbias.
template <typename T>
struct DropoutBackward {
  T *dx;
  const T *dy;
  const uint8_t *mask;
  const T *x;
  const T *bias;
  int64_t cols;
  NfcActivation activation;
  float scale;

  __device__ Floats<T> operator()(int64_t row, int64_t col) const {
    const auto kept = load<uint8_t, kWidth<T>>(mask + row * cols, col, cols);
    const bool linear = activation == NFC_IDENTITY;
    const Pack<T> input = load_if_present(linear ? nullptr : x, row, col, cols);
    const Pack<T> shift = load_if_present(linear ? nullptr : bias, 0, col, cols);
    Floats<T> gradient = load_floats(dy + row * cols, col, cols);
#pragma unroll
    for (int i = 0; i < kWidth<T>; ++i) {
      const float sum = to_float(input.at[i]) + to_float(shift.at[i]);
      const float slope = activation == NFC_GELU ? gelu_slope(sum) : linear || sum > 0.0f;
      gradient.at[i] = kept.at[i] ? gradient.at[i] * scale * slope : 0.0f;
    }
    store_floats(dx + row * cols, col, cols, gradient);
    return gradient;
  }
};

bool valid_options(NfcActivation activation, float p) {
  const bool known = activation == NFC_IDENTITY || activation == NFC_RELU || activation == NFC_GELU;
  return known && p >= 0.0f && p <= 1.0f;
}

float kept_scale(float p) { return p < 1.0f ? 1.0f / (1.0f - p) : 0.0f; }

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_dropout_forward(NfcDtype dtype, void *y, uint8_t *mask, const void *x,
                                const void *bias, const void *residual, int64_t rows, int64_t cols,
                                NfcActivation activation, float p, uint64_t seed, uint64_t offset,
                                cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}) && valid_options(activation, p));
  NFC_REQUIRE(present(rows * cols, {y, mask, x}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const DropoutForward<T> forward{static_cast<T *>(y),
                                    mask,
                                    static_cast<const T *>(x),
                                    static_cast<const T *>(bias),
                                    static_cast<const T *>(residual),
                                    cols,
                                    activation,
                                    p,
                                    kept_scale(p),
                                    seed,
                                    offset};
    return for_each_pack<T>(forward, rows, cols, stream);
  });
}

cudaError_t nfc_dropout_backward(NfcDtype dtype, void *dx, float *dbias, const void *dy,
                                 const uint8_t *mask, const void *x, const void *bias,
                                 float *workspace, int64_t rows, int64_t cols,
                                 NfcActivation activation, float p, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}) && valid_options(activation, p));
  NFC_REQUIRE(present(rows * cols, {dx, dy, mask}));
  NFC_REQUIRE(activation == NFC_IDENTITY || present(rows * cols, {x}));
  NFC_REQUIRE(dbias == nullptr || present(cols, {workspace}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const DropoutBackward<T> backward{static_cast<T *>(dx),
                                      static_cast<const T *>(dy),
                                      mask,
                                      static_cast<const T *>(x),
                                      static_cast<const T *>(bias),
                                      cols,
                                      activation,
                                      kept_scale(p)};
    return dbias ? sum_columns<T>(backward, {dbias}, workspace, rows, cols, stream)
                 : for_each_pack<T>(backward, rows, cols, stream);
  });
}
