// GELU (tanh form) of x + bias in one pass, with its gradients.
//
// x, y, dy and dx are [rows, cols] and bias is [cols], all of `dtype`. Each function may work in
// place: y may be x, and dx may be dy.
#pragma once

#include "../common/api.h"

// y = gelu(x + bias).
NFC_API cudaError_t nfc_bias_gelu_forward(NfcDtype dtype, void *y, const void *x, const void *bias,
                                          int64_t rows, int64_t cols, cudaStream_t stream);

// dx = dy * gelu'(x + bias), and dbias[cols] = the column sums of dx before it is rounded.
// `workspace` holds NFC_COLUMN_SUM_SLABS * cols floats.
NFC_API cudaError_t nfc_bias_gelu_backward(NfcDtype dtype, void *dx, float *dbias, const void *dy,
                                           const void *x, const void *bias, float *workspace,
                                           int64_t rows, int64_t cols, cudaStream_t stream);
