// Cross entropy over a vocabulary, with label smoothing and padding; with its gradient.
//
// With p = softmax(logits[row]) and q = smoothing / (vocab - 1):
//   loss = (1 - smoothing - q) * -log p[target] + q * sum(-log p)
// The smoothed target is 1 - smoothing at the target and q elsewhere. smoothing is in [0, 1], and
// is taken as 0 when vocab is 1. Logits may be -infinity if smoothing is 0.
//
// A row whose target is `padding` has a loss and a gradient of 0, and its logits are not read. Any
// other target outside [0, vocab) gives a loss and a gradient of NaN.
//
// logits and dlogits are [rows, vocab], of `dtype`; the rest are [rows]. Each pass reads the logits
// once, 16 bytes at a time even when an odd vocabulary leaves the rows unaligned.
#pragma once

#include "../common/api.h"

// log_sums[row] = log(sum(exp(logits[row]))) is kept for the backward pass. It is 0 in a row that
// is not read.
NFC_API cudaError_t nfc_cross_entropy_forward(NfcDtype dtype, float *losses, float *log_sums,
                                              const void *logits, const int32_t *targets,
                                              int64_t rows, int64_t vocab, int32_t padding,
                                              float smoothing, cudaStream_t stream);

// dlogits[row] = dlosses[row] * (p - the smoothed target). dlogits may be logits.
NFC_API cudaError_t nfc_cross_entropy_backward(NfcDtype dtype, void *dlogits, const float *dlosses,
                                               const void *logits, const float *log_sums,
                                               const int32_t *targets, int64_t rows, int64_t vocab,
                                               int32_t padding, float smoothing,
                                               cudaStream_t stream);
