// A multi-head self-attention layer built from the other families, forward and backward.
//
//   h = layer_norm(x) if norm_first, else x
//   Q, K, V = the heads of h * transpose(qkv_weight) + qkv_bias
//   context = the merged heads of dropout(softmax(Q * transpose(K) / sqrt(head_size))) * V
//   y = dropout(context * transpose(out_weight) + out_bias) + x, then layer_norm unless norm_first
//
// x and y are [batch, tokens, hidden], where hidden = heads * head_size. What passes between the
// steps is rounded to `dtype`. The scores are stored, so memory grows with the square of `tokens`,
// and in half they must stay below 65504 before they are scaled.
//
// Link with layer_norm.cu, mul_mat.cu, transform.cu, softmax.cu, dropout.cu and reduce.cu.
#pragma once

#include "../common/api.h"

typedef struct {
  NfcDtype dtype;
  int64_t batch;
  int64_t tokens;
  int64_t heads;        // At least 1.
  int64_t head_size;    // At least 1.
  int64_t mask_queries; // `visible` is [batch, mask_queries, tokens]: 1 or tokens.
  bool causal;
  bool norm_first;
  float epsilon;
  float score_dropout;  // Uses Philox at `offset`, on rows of `tokens` scores.
  float output_dropout; // Uses Philox at `offset` + 1, on rows of `hidden` outputs.
  uint64_t seed;
  uint64_t offset;
} NfcAttentionConfig;

// All of `dtype`.
typedef struct {
  const void *qkv_weight; // [3 * hidden, hidden], with rows in the order (part, head, element).
  const void *qkv_bias;   // [3 * hidden]
  const void *out_weight; // [hidden, hidden]
  const void *out_bias;   // [hidden]
  const void *gamma;      // [hidden]
  const void *beta;       // [hidden]
} NfcAttentionWeights;

// Shaped as the weights are, and overwritten. The two matrices are of `dtype`.
typedef struct {
  void *qkv_weight;
  float *qkv_bias;
  void *out_weight;
  float *out_bias;
  float *gamma;
  float *beta;
} NfcAttentionGradients;

// `saved` carries activations from the forward pass to the backward pass. `scratch` is free again
// after each call, so layers can share it. Both are 16-byte aligned. These give their sizes, or -1
// for an invalid configuration.
NFC_API int64_t nfc_attention_saved_bytes(NfcAttentionConfig config);
NFC_API int64_t nfc_attention_scratch_bytes(NfcAttentionConfig config);

// `visible`, if not null, hides the keys where it is 0. A query that sees none has a zero context.
NFC_API cudaError_t nfc_attention_forward(void *y, void *saved, void *scratch, const void *x,
                                          const uint8_t *visible, NfcAttentionWeights weights,
                                          NfcAttentionConfig config, cudaStream_t stream);

NFC_API cudaError_t nfc_attention_backward(void *dx, NfcAttentionGradients gradients, void *scratch,
                                           const void *dy, const void *saved, const void *x,
                                           NfcAttentionWeights weights, NfcAttentionConfig config,
                                           cudaStream_t stream);
