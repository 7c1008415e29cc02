// The shared arithmetic is always inlined, so no wide vector ever crosses a call.
#pragma GCC diagnostic ignored "-Wpsabi"

#include "cpu_adam.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <exception>
#include <thread>
#include <vector>

#if defined(__SSE__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace nfc {
namespace {

// Every x86-64 and Arm64 processor has four lanes, so this needs no flags. Eight are used where
// the processor has AVX, which pays while the arrays fit in the cache. The results are the same.
constexpr int64_t kLanes = 4;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

// With less work than this, starting a thread costs more than it saves.
constexpr int64_t kSmallestShare = 1 << 16;
constexpr int64_t kChunk = 1 << 15;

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

// clang refuses to pass wide vectors to the shared arithmetic, even where it inlines that.
#if defined(__SSE__) && !defined(__clang__)
#define NFC_HAS_EIGHTS

// Updates whole groups of eight from `begin`, and returns where they end.
__attribute__((target("avx"))) int64_t update_eights(const AdamStep step, const Arrays arrays,
                                                     int64_t begin, int64_t end) {
  for (; begin + 8 <= end; begin += 8) {
    const __m256 weight = _mm256_loadu_ps(arrays.weights + begin);
    __m256 m = _mm256_loadu_ps(arrays.m + begin);
    __m256 v = _mm256_loadu_ps(arrays.v + begin);
    step.advance(weight, _mm256_loadu_ps(arrays.gradients + begin), m, v);
    const __m256 update = step.update(weight, m, _mm256_sqrt_ps(v));
    _mm256_storeu_ps(arrays.weights + begin, weight - step.learning_rate * update);
    _mm256_storeu_ps(arrays.m + begin, m);
    _mm256_storeu_ps(arrays.v + begin, v);
  }
  return begin;
}
#endif

// `step` and `arrays` are copies so that the compiler knows that the stores cannot change them.
void update_range(const AdamStep step, const Arrays arrays, int64_t begin, int64_t end) {
#ifdef NFC_HAS_EIGHTS
  if (__builtin_cpu_supports("avx")) {
    begin = update_eights(step, arrays, begin, end);
  }
#endif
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

  // Threads take chunks as they come free, so none waits for one that was slow to start.
  std::atomic<int64_t> taken{0};
  const auto work = [&] {
    for (int64_t begin; (begin = taken.fetch_add(kChunk)) < count;) {
      update_range(step, arrays, begin, std::min(begin + kChunk, count));
    }
  };
  std::vector<std::thread> helpers;
  try {
    for (int64_t helper = 1; helper < workers; ++helper) {
      helpers.emplace_back(work);
    }
  } catch (const std::exception &) {
    // No more threads could be started. Those that did start do all the work.
  }
  work();
  for (std::thread &helper : helpers) {
    helper.join();
  }
  return 0;
}
