// The data movement around attention: add, concatenate, split into heads and merge heads.
//
// Every array is of `dtype`, and each function makes one pass.
#pragma once

#include "../common/api.h"

// sum = a + b, over `count` elements. sum may be a or b.
NFC_API cudaError_t nfc_add(NfcDtype dtype, void *sum, const void *a, const void *b, int64_t count,
                            cudaStream_t stream);

// Joins a[outer, a_middle, inner] and b[outer, b_middle, inner] on the middle axis.
NFC_API cudaError_t nfc_concatenate(NfcDtype dtype, void *joined, const void *a, const void *b,
                                    int64_t outer, int64_t a_middle, int64_t b_middle,
                                    int64_t inner, cudaStream_t stream);

// split[part, b, head, token, :] = merged[b, token, part, head, :] + bias[part, head, :].
// `parts` is 3 for a fused QKV product. bias may be null.
NFC_API cudaError_t nfc_split_heads(NfcDtype dtype, void *split, const void *merged,
                                    const void *bias, int64_t batch, int64_t tokens, int64_t parts,
                                    int64_t heads, int64_t head_size, cudaStream_t stream);

// merged[b, token, part, head, :] = split[part, b, head, token, :]. This is the gradient of
// nfc_split_heads, as that is of this.
NFC_API cudaError_t nfc_merge_heads(NfcDtype dtype, void *merged, const void *split, int64_t batch,
                                    int64_t tokens, int64_t parts, int64_t heads, int64_t head_size,
                                    cudaStream_t stream);
