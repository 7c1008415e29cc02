// Softmax by row: plain, masked and causal, with its gradient.
//
// y = softmax(scale * x + bias) over the visible columns of each row, and 0 in the others. A row
// with nothing visible, or with -infinity in all that is, gives zeros and never NaN. NaN or
// +infinity in a visible column gives a row of NaN. Rows may have any length; those of up to
// 16 KiB are read once. Each function may work in place: y may be x, and dx may be dy.
#pragma once

#include "../common/api.h"

// x and y are [rows, cols].
NFC_API cudaError_t nfc_softmax_forward(NfcDtype dtype, void *y, const void *x, int64_t rows,
                                        int64_t cols, float scale, cudaStream_t stream);

// x and y are [batch, heads, queries, keys]. Any of the three masks may be combined:
// - `visible`, if not null, hides the keys where it is 0;
// - `bias`, if not null, is of `dtype` and is added after scaling;
// - `causal` hides key k from query q if k > q + keys - queries, so the last query sees every key.
//
// `visible` and `bias` are [mask_batch, mask_queries, keys] and are shared by the heads.
// mask_batch is batch or 1, and mask_queries is queries or 1; an extent of 1 is broadcast.
NFC_API cudaError_t nfc_masked_softmax_forward(NfcDtype dtype, void *y, const void *x,
                                               const uint8_t *visible, const void *bias,
                                               int64_t batch, int64_t heads, int64_t queries,
                                               int64_t keys, int64_t mask_batch,
                                               int64_t mask_queries, bool causal, float scale,
                                               cudaStream_t stream);

// dx = scale * y * (dy - sum(dy * y)), for either forward function. All are [rows, cols].
NFC_API cudaError_t nfc_softmax_backward(NfcDtype dtype, void *dx, const void *dy, const void *y,
                                         int64_t rows, int64_t cols, float scale,
                                         cudaStream_t stream);
