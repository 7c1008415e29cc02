// What launchers do on the host: check arguments, size grids, and pick a kernel for a dtype.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <initializer_list>

#include "../launch/launch.h"
#include "api.h"

// Returns from the calling function if `call` fails.
#define NFC_TRY(call)                                                                              \
  do {                                                                                             \
    const cudaError_t status_ = (call);                                                            \
    if (status_ != cudaSuccess) {                                                                  \
      return status_;                                                                              \
    }                                                                                              \
  } while (0)

// Refuses the calling launcher's arguments unless `condition` holds.
#define NFC_REQUIRE(condition) NFC_TRY((condition) ? cudaSuccess : cudaErrorInvalidValue)

namespace nfc {

constexpr int kWarpSize = 32;
constexpr int kBlockSize = 256;

template <typename Int>
__host__ __device__ constexpr Int smaller(Int a, Int b) {
  return a < b ? a : b;
}

__host__ __device__ constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// True if no extent is negative and offsets into an array of this shape cannot overflow.
inline bool valid_shape(std::initializer_list<int64_t> extents) {
  int64_t room = int64_t{1} << 56;
  for (const int64_t extent : extents) {
    if (extent < 0 || extent > room) {
      return false;
    }
    room /= extent > 0 ? extent : 1;
  }
  return true;
}

// True unless one of these arrays of `elements` elements is missing.
inline bool present(int64_t elements, std::initializer_list<const void *> arrays) {
  for (const void *array : arrays) {
    if (elements > 0 && array == nullptr) {
      return false;
    }
  }
  return true;
}

// How many blocks of `threads` to launch for `wanted` blocks of work. Kernels loop over the rest.
inline unsigned grid_size(int64_t wanted, int threads = kBlockSize) {
  constexpr int kThreadsPerMultiprocessor = 2048;
  const int64_t resident =
      int64_t{nfc_get_multiprocessors()} * (kThreadsPerMultiprocessor / threads);
  const int64_t blocks = smaller(wanted, resident);
  return blocks > 0 ? static_cast<unsigned>(blocks) : 1;
}

// Returns launch(T{}), where T is the element type that `dtype` names.
template <typename Launch>
cudaError_t dispatch(NfcDtype dtype, Launch launch) {
  switch (dtype) {
  case NFC_FLOAT:
    return launch(float{});
  case NFC_HALF:
    return launch(__half{});
  case NFC_BFLOAT16:
    return launch(__nv_bfloat16{});
  }
  return cudaErrorInvalidValue;
}

} // namespace nfc
