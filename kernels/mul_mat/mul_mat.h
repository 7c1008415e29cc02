// Batched matrix products in ggml's convention, on tensor cores; with both gradients.
//
// A is [a_outer, a_inner, m, n], B is [b_outer, b_inner, p, n] and C = B * transpose(A) is
// [b_outer, b_inner, p, m], all of `dtype`. Each of A's batch sizes divides B's, and adjacent
// batches of B share one A, as the query heads of a group share one key head.
//
// half and bfloat16 use tensor cores from sm_80 on. float uses full-precision multiply-adds, as
// every type does on older devices. A product over no terms is 0.
#pragma once

#include "../common/api.h"

typedef struct {
  int64_t m;
  int64_t n;
  int64_t p;
  int64_t a_outer;
  int64_t a_inner;
  int64_t b_outer;
  int64_t b_inner;
} NfcMulMatShape;

NFC_API cudaError_t nfc_mul_mat_forward(NfcDtype dtype, void *c, const void *a, const void *b,
                                        NfcMulMatShape shape, cudaStream_t stream);

// dA = transpose(dC) * B, summed over the batches that share each A.
NFC_API cudaError_t nfc_mul_mat_backward_a(NfcDtype dtype, void *da, const void *dc, const void *b,
                                           NfcMulMatShape shape, cudaStream_t stream);

// dB = dC * A.
NFC_API cudaError_t nfc_mul_mat_backward_b(NfcDtype dtype, void *db, const void *dc, const void *a,
                                           NfcMulMatShape shape, cudaStream_t stream);
