// The options and the arithmetic of Adam, shared by the host and device optimisers.
//
//   g = grad / loss_scale, plus weight_decay * w unless `decoupled`
//   m = beta1 * m + (1 - beta1) * g
//   v = beta2 * v + (1 - beta2) * g * g
//   update = m / (1 - beta1^step) / (sqrt(v / (1 - beta2^step)) + epsilon),
//            plus weight_decay * w if `decoupled` (AdamW)
//   w = w - learning_rate * update
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

// These are doubles because 1 - beta2 would keep only four digits of a float.
typedef struct {
  double learning_rate; // At least 0.
  double beta1;         // In [0, 1).
  double beta2;         // In [0, 1).
  double epsilon;       // At least 0.
  double weight_decay;  // At least 0.
  double loss_scale;    // Above 0.
  int64_t step;         // 1 for the first step.
  bool decoupled;
} NfcAdamOptions;

#ifdef __cplusplus

#ifdef __CUDACC__
#define NFC_ADAM_INLINE __device__ __forceinline__
#else
// Always inlined, since a caller with AVX would pass its vectors in other registers.
#define NFC_ADAM_INLINE __attribute__((always_inline)) inline
#endif

namespace nfc {

// NaN fails every comparison, so it is refused too.
inline bool valid(const NfcAdamOptions &options) {
  const bool betas =
      options.beta1 >= 0 && options.beta1 < 1 && options.beta2 >= 0 && options.beta2 < 1;
  const bool rates =
      options.learning_rate >= 0 && options.epsilon >= 0 && options.weight_decay >= 0;
  return betas && rates && options.loss_scale > 0 && options.step >= 1;
}

// One step's coefficients. `Value` below is float, or a vector of floats.
struct AdamStep {
  float learning_rate;
  float unscale;
  float coupled_decay;
  float decoupled_decay;
  float beta1;
  float beta2;
  float gain1;
  float gain2;
  float correction1;
  float correction2;
  float epsilon;

  explicit AdamStep(const NfcAdamOptions &options)
      : learning_rate(options.learning_rate), unscale(1 / options.loss_scale),
        coupled_decay(options.decoupled ? 0 : options.weight_decay),
        decoupled_decay(options.decoupled ? options.weight_decay : 0), beta1(options.beta1),
        beta2(options.beta2), gain1(1 - options.beta1), gain2(1 - options.beta2),
        correction1(1 / (1 - pow(options.beta1, options.step))),
        correction2(1 / sqrt(1 - pow(options.beta2, options.step))), epsilon(options.epsilon) {}

  template <typename Value>
  NFC_ADAM_INLINE void advance(Value weight, Value gradient, Value &m, Value &v) const {
    const Value g = gradient * unscale + coupled_decay * weight;
    m = beta1 * m + gain1 * g;
    v = beta2 * v + gain2 * g * g;
  }

  template <typename Value>
  NFC_ADAM_INLINE Value update(Value weight, Value m, Value root_of_v) const {
    return m * correction1 / (root_of_v * correction2 + epsilon) + decoupled_decay * weight;
  }
};

} // namespace nfc

#endif // __cplusplus
