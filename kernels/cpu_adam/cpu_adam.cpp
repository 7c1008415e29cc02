#include "cpu_adam.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <exception>
#include <thread>
#include <vector>

#if defined(__SSE__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace nfc {
namespace {

// Every x86-64 and Arm64 processor has four lanes, so this needs no flags and no run-time choice.
// A step moves 28 bytes for each weight, and is limited by memory rather than by width.
constexpr int64_t kLanes = 4;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

// With less work than this, starting a thread costs more than it saves.
constexpr int64_t kSmallestShare = 1 << 16;

Lanes square_root(Lanes x) {
#if defined(__SSE__)
  return _mm_sqrt_ps(x);
#elif defined(__aarch64__)
  return vsqrtq_f32(x);
#else
  return Lanes{sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

struct Arrays {
  float *weights;
  const float *gradients;
  float *m;
  float *v;
};

// Updates `count` elements from `first`, where count is at most kLanes.
__attribute__((always_inline)) inline void update_lanes(const AdamStep &step, const Arrays &arrays,
                                                        int64_t first, int64_t count) {
  const size_t bytes = count * sizeof(float);
  Lanes weight{}, gradient{}, m{}, v{};
  std::memcpy(&weight, arrays.weights + first, bytes);
  std::memcpy(&gradient, arrays.gradients + first, bytes);
  std::memcpy(&m, arrays.m + first, bytes);
  std::memcpy(&v, arrays.v + first, bytes);
  step.advance(weight, gradient, m, v);
  weight -= step.learning_rate * step.update(weight, m, square_root(v));
  std::memcpy(arrays.weights + first, &weight, bytes);
  std::memcpy(arrays.m + first, &m, bytes);
  std::memcpy(arrays.v + first, &v, bytes);
}

// `step` and `arrays` are copies so that the compiler knows that the stores cannot change them.
void update_range(const AdamStep step, const Arrays arrays, int64_t begin, int64_t end) {
  for (; begin + kLanes <= end; begin += kLanes) {
    update_lanes(step, arrays, begin, kLanes);
  }
  if (begin < end) {
    update_lanes(step, arrays, begin, end - begin);
  }
}

} // namespace
} // namespace nfc

using namespace nfc;

int nfc_cpu_adam(float *weights, const float *gradients, float *m, float *v, int64_t count,
                 NfcAdamOptions options, int threads) {
  const bool missing = count > 0 && !(weights && gradients && m && v);
  if (count < 0 || threads < 0 || missing || !valid(options)) {
    return EINVAL;
  }
  const AdamStep step(options);
  const Arrays arrays{weights, gradients, m, v};
  static const int64_t cores = std::thread::hardware_concurrency();
  const int64_t workers = std::min(threads > 0 ? threads : cores, count / kSmallestShare);

  std::vector<std::thread> helpers;
  int64_t begin = 0;
  try {
    for (int64_t helper = 1; helper < workers; ++helper) {
      const int64_t end = begin + count / workers / kLanes * kLanes;
      helpers.emplace_back(update_range, step, arrays, begin, end);
      begin = end;
    }
  } catch (const std::exception &) {
    // No more threads could be started. This one takes all that was not handed out.
  }
  update_range(step, arrays, begin, count);
  for (std::thread &helper : helpers) {
    helper.join();
  }
  return 0;
}
