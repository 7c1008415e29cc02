// Dropout, fused with a bias, a ReLU or GELU, and a residual; with its gradients.
//
// y = dropout(activation(x + bias)) + residual, where dropout keeps an element if its uniform
// exceeds p, and scales it by 1 / (1 - p). p is in [0, 1]: 0 keeps everything and 1 nothing.
//
// Element (row, col) takes word col % 4 of Philox4x32-10, with the key `seed` and the counter
// (row * ceil(cols / 4) + col / 4, offset). So the mask does not depend on the launch shape, the
// alignment or the dtype. Give each use of one seed its own `offset`.
//
// x, y, residual, dy and dx are [rows, cols] and bias is [cols], all of `dtype`. mask is
// [rows, cols] bytes, 1 where kept. y may be x or residual, and dx may be dy.
#pragma once

#include "../common/api.h"

typedef enum { NFC_IDENTITY = 0, NFC_RELU = 1, NFC_GELU = 2 } NfcActivation;

// bias and residual may be null.
NFC_API cudaError_t nfc_dropout_forward(NfcDtype dtype, void *y, uint8_t *mask, const void *x,
                                        const void *bias, const void *residual, int64_t rows,
                                        int64_t cols, NfcActivation activation, float p,
                                        uint64_t seed, uint64_t offset, cudaStream_t stream);

// The gradient of the residual is dy itself. x and bias are those of the forward pass, and are not
// read under NFC_IDENTITY. If dbias[cols] is not null, the same pass writes the column sums of dx
// there, and `workspace` holds NFC_COLUMN_SUM_SLABS * cols floats.
NFC_API cudaError_t nfc_dropout_backward(NfcDtype dtype, void *dx, float *dbias, const void *dy,
                                         const uint8_t *mask, const void *x, const void *bias,
                                         float *workspace, int64_t rows, int64_t cols,
                                         NfcActivation activation, float p, cudaStream_t stream);
