// A cap on how many multiprocessors the kernels size their grids for.
//
// Lower it to leave room for other work, such as communication on another stream. It shapes grids
// and reserves nothing: the hardware still chooses where blocks run. Results do not depend on it.
//
// The cap is one value for every thread, and applies to launches queued after it is set. Each C++
// file that includes this header defines both functions and the linker keeps one copy, so any
// library of these kernels exports them to C and to Python:
//
//   ctypes.CDLL("./libkernels.so").nfc_set_multiprocessors(64)
#pragma once

#include "../common/api.h"

// Sets the cap to `count`, from 1 to what the current device has; 0 removes the cap. Any other
// value gives cudaErrorInvalidValue and leaves the cap as it was.
NFC_API cudaError_t nfc_set_multiprocessors(int count);

// Returns how many multiprocessors of the current device grids are sized for, or 0 with no device.
NFC_API int nfc_get_multiprocessors(void);

#ifdef __cplusplus

namespace nfc {

// Accessed only through atomic built-ins, which spare every source the weight of <atomic>.
inline int multiprocessor_cap = 0;

inline cudaError_t count_multiprocessors(int *count) {
  int device = 0;
  const cudaError_t status = cudaGetDevice(&device);
  if (status != cudaSuccess) {
    return status;
  }
  return cudaDeviceGetAttribute(count, cudaDevAttrMultiProcessorCount, device);
}

} // namespace nfc

NFC_API inline __attribute__((used)) cudaError_t nfc_set_multiprocessors(int count) {
  int available = 0;
  const cudaError_t status = nfc::count_multiprocessors(&available);
  if (status != cudaSuccess) {
    return status;
  }
  if (count < 0 || count > available) {
    return cudaErrorInvalidValue;
  }
  __atomic_store_n(&nfc::multiprocessor_cap, count, __ATOMIC_RELAXED);
  return cudaSuccess;
}

NFC_API inline __attribute__((used)) int nfc_get_multiprocessors(void) {
  int available = 0;
  if (nfc::count_multiprocessors(&available) != cudaSuccess) {
    return 0;
  }
  // The cap may have been set while a larger device was current.
  const int cap = __atomic_load_n(&nfc::multiprocessor_cap, __ATOMIC_RELAXED);
  return cap > 0 && cap < available ? cap : available;
}

#endif // __cplusplus
