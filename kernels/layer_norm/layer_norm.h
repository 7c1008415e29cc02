// Layer normalisation, with the gradients of its input, scale and shift.
//
// y = gamma * (x - mean) * rstd + beta, where rstd = 1 / sqrt(variance + epsilon), by row. The
// variance is the mean square of x - mean, so a large mean does not cancel it. Rows may have any
// length; the forward pass reads those of up to 16 KiB once.
//
// x, y, dy and dx are [rows, cols], and gamma and beta are [cols], all of `dtype`. mean and rstd
// are [rows]. A row with no columns has a mean and variance of 0.
#pragma once

#include "../common/api.h"

// epsilon must be above 0. mean and rstd are kept for the backward pass, and may be null.
NFC_API cudaError_t nfc_layer_norm_forward(NfcDtype dtype, void *y, float *mean, float *rstd,
                                           const void *x, const void *gamma, const void *beta,
                                           int64_t rows, int64_t cols, float epsilon,
                                           cudaStream_t stream);

// dgamma and dbeta are [cols], and are overwritten. They take a second pass over x and dy.
// `workspace` holds 2 * NFC_COLUMN_SUM_SLABS * cols floats.
NFC_API cudaError_t nfc_layer_norm_backward(NfcDtype dtype, void *dx, float *dgamma, float *dbeta,
                                            const void *dy, const void *x, const void *gamma,
                                            const float *mean, const float *rstd, float *workspace,
                                            int64_t rows, int64_t cols, cudaStream_t stream);
