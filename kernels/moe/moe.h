// Mixture-of-experts routing: assign slots, dispatch tokens, combine outputs; with gradients.
//
// Each token makes top_k choices of expert (1 or 2), and each expert has `capacity` slots.
// - choices, slots, gates and dgates are [top_k, tokens];
// - owners is [experts, capacity];
// - token rows are [tokens, width] and slot rows are [experts, capacity, width], of `dtype`.
// top_k * tokens and experts * capacity must be below 2^31.
//
// `slots` and `owners` are inverse maps, so every pass gathers: it writes each output row once,
// with no atomics and nothing to clear first. Pass them as nfc_moe_assign wrote them.
#pragma once

#include "../common/api.h"

typedef struct {
  int64_t tokens;
  int64_t top_k;
  int64_t experts;
  int64_t capacity;
  int64_t width;
} NfcMoeShape;

// A running count of each expert's choices gives a choice its place: first choices in token order,
// then second choices. slots = expert * capacity + place, or -1 for a choice that is dropped,
// because it is past the capacity or names no expert. owners[slot] is the flat index of the choice
// that holds it, or -1.
NFC_API cudaError_t nfc_moe_assign(int32_t *slots, int32_t *owners, const int32_t *choices,
                                   NfcMoeShape shape, cudaStream_t stream);

// Copies each token's row to its slots. Empty slots get zeros.
NFC_API cudaError_t nfc_moe_dispatch_forward(NfcDtype dtype, void *slot_rows,
                                             const void *token_rows, const int32_t *owners,
                                             NfcMoeShape shape, cudaStream_t stream);

// Sums the gradients of each token's slots.
NFC_API cudaError_t nfc_moe_dispatch_backward(NfcDtype dtype, void *dtoken_rows,
                                              const void *dslot_rows, const int32_t *slots,
                                              NfcMoeShape shape, cudaStream_t stream);

// token_rows[token] = the sum of gate * slot_rows[slot] over its choices that were not dropped.
NFC_API cudaError_t nfc_moe_combine_forward(NfcDtype dtype, void *token_rows, const void *slot_rows,
                                            const float *gates, const int32_t *slots,
                                            NfcMoeShape shape, cudaStream_t stream);

// Empty slots and dropped choices get a gradient of zero.
NFC_API cudaError_t nfc_moe_combine_backward(NfcDtype dtype, void *dslot_rows, float *dgates,
                                             const void *dtoken_rows, const void *slot_rows,
                                             const float *gates, const int32_t *slots,
                                             const int32_t *owners, NfcMoeShape shape,
                                             cudaStream_t stream);
