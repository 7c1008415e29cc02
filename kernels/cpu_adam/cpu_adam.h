// Adam and AdamW on the host, vectorised and threaded, with a loss scale.
//
// It is for optimiser state that is kept off the GPU, and needs no CUDA. common/adam.h gives the
// formula. Arrays are `count` floats in host memory, at any alignment, and must not overlap. It
// makes one pass, and gives the same bits for any number of threads.
#pragma once

#include "../common/adam.h"

#ifdef __cplusplus
extern "C" {
#endif

// Updates weights, m and v on up to `threads` threads; 0 means one for each core. Returns 0, or
// EINVAL with nothing changed for a negative number, a missing array or an option out of range.
int nfc_cpu_adam(float *weights, const float *gradients, float *m, float *v, int64_t count,
                 NfcAdamOptions options, int threads);

#ifdef __cplusplus
}
#endif
