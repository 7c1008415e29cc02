#include "attention.h"

#include "../common/host.cuh"
#include "../dropout/dropout.h"
#include "../layer_norm/layer_norm.h"
#include "../mul_mat/mul_mat.h"
#include "../reduce/reduce.h"
#include "../softmax/softmax.h"
#include "../transform/transform.h"

namespace nfc {
namespace {

bool valid(const NfcAttentionConfig &config) {
  const auto probability = [](float p) { return p >= 0.0f && p <= 1.0f; };
  // The leading 16 leaves room for the byte counts of all the buffers together.
  return (config.dtype == NFC_FLOAT || config.dtype == NFC_HALF || config.dtype == NFC_BFLOAT16) &&
         config.heads >= 1 && config.head_size >= 1 &&
         valid_shape({16, config.batch, config.tokens, config.heads, config.head_size}) &&
         valid_shape({16, config.batch, config.tokens, config.heads, config.tokens}) &&
         valid_shape({16, config.heads, config.head_size, config.heads, config.head_size}) &&
         (config.mask_queries == 1 || config.mask_queries == config.tokens) &&
         config.epsilon > 0.0f && probability(config.score_dropout) &&
         probability(config.output_dropout);
}

// The sizes that follow from a configuration.
struct Layer {
  int64_t rows;
  int64_t hidden;
  int64_t score_rows;
  int64_t scores;
  int64_t element_bytes;
  int64_t activation_bytes;
  float scale;
  NfcMulMatShape qkv_product;
  NfcMulMatShape out_product;
  // With K as A and Q as B, the three products of this shape are all that attention needs.
  NfcMulMatShape head_product;

  explicit Layer(const NfcAttentionConfig &config)
      : rows(config.batch * config.tokens), hidden(config.heads * config.head_size),
        score_rows(rows * config.heads), scores(score_rows * config.tokens),
        element_bytes(config.dtype == NFC_FLOAT ? 4 : 2),
        activation_bytes(rows * hidden * element_bytes), scale(1.0f / sqrtf(config.head_size)),
        qkv_product{3 * hidden, hidden, rows, 1, 1, 1, 1},
        out_product{hidden, hidden, rows, 1, 1, 1, 1},
        head_product{config.tokens, config.head_size, config.tokens, config.batch,
                     config.heads,  config.batch,     config.heads} {}
};

// Cuts a buffer into aligned pieces. With a null buffer it only adds up their sizes.
struct Arena {
  uintptr_t start;
  int64_t bytes = 0;

  explicit Arena(const void *buffer) : start(reinterpret_cast<uintptr_t>(buffer)) {}

  template <typename T = uint8_t>
  T *take(int64_t count) {
    T *piece = reinterpret_cast<T *>(start + bytes);
    bytes += ceil_div(count * sizeof(T), 16) * 16;
    return piece;
  }
};

struct Saved : Arena {
  uint8_t *norm_side; // The layer norm's output if it comes first, else its input.
  float *mean;
  float *rstd;
  uint8_t *qkv;
  uint8_t *probabilities;
  uint8_t *dropped;
  uint8_t *score_mask;
  uint8_t *context;
  uint8_t *output_mask;

  Saved(const void *buffer, const Layer &layer)
      : Arena(buffer), norm_side(take(layer.activation_bytes)), mean(take<float>(layer.rows)),
        rstd(take<float>(layer.rows)), qkv(take(3 * layer.activation_bytes)),
        probabilities(take(layer.scores * layer.element_bytes)),
        dropped(take(layer.scores * layer.element_bytes)), score_mask(take(layer.scores)),
        context(take(layer.activation_bytes)), output_mask(take(layer.rows * layer.hidden)) {}
};

// Named for their layouts. The backward pass keeps gradients in them.
struct Scratch : Arena {
  uint8_t *merged_qkv;
  uint8_t *split_qkv;
  uint8_t *scores;
  uint8_t *heads;
  uint8_t *projection;
  uint8_t *context;
  uint8_t *residual;
  float *column_sums;

  Scratch(const void *buffer, const Layer &layer)
      : Arena(buffer), merged_qkv(take(3 * layer.activation_bytes)),
        split_qkv(take(3 * layer.activation_bytes)),
        scores(take(layer.scores * layer.element_bytes)), heads(take(layer.activation_bytes)),
        projection(take(layer.activation_bytes)), context(take(layer.activation_bytes)),
        residual(take(layer.activation_bytes)),
        column_sums(take<float>(3 * layer.hidden * NFC_COLUMN_SUM_SLABS)) {}
};

struct Qkv {
  uint8_t *q;
  uint8_t *k;
  uint8_t *v;

  Qkv(uint8_t *split, const Layer &layer)
      : q(split), k(q + layer.activation_bytes), v(k + layer.activation_bytes) {}
};

bool usable(const Layer &layer, const void *saved, const void *scratch,
            const NfcAttentionWeights &weights) {
  const bool aligned = (Arena(saved).start | Arena(scratch).start) % 16 == 0;
  return aligned && present(layer.rows, {saved}) &&
         present(1, {scratch, weights.qkv_weight, weights.qkv_bias, weights.out_weight,
                     weights.out_bias, weights.gamma, weights.beta});
}

} // namespace
} // namespace nfc

using namespace nfc;

int64_t nfc_attention_saved_bytes(NfcAttentionConfig config) {
  return valid(config) ? Saved(nullptr, Layer(config)).bytes : -1;
}

int64_t nfc_attention_scratch_bytes(NfcAttentionConfig config) {
  return valid(config) ? Scratch(nullptr, Layer(config)).bytes : -1;
}

cudaError_t nfc_attention_forward(void *y, void *saved_buffer, void *scratch_buffer, const void *x,
                                  const uint8_t *visible, NfcAttentionWeights weights,
                                  NfcAttentionConfig config, cudaStream_t stream) {
  NFC_REQUIRE(valid(config));
  const Layer layer(config);
  NFC_REQUIRE(usable(layer, saved_buffer, scratch_buffer, weights) && present(layer.rows, {y, x}));
  const Saved saved(saved_buffer, layer);
  const Scratch scratch(scratch_buffer, layer);
  const Qkv qkv(saved.qkv, layer);
  const NfcDtype dtype = config.dtype;
  const auto normalise = [&](void *to, const void *from) {
    return nfc_layer_norm_forward(dtype, to, saved.mean, saved.rstd, from, weights.gamma,
                                  weights.beta, layer.rows, layer.hidden, config.epsilon, stream);
  };

  if (config.norm_first) {
    NFC_TRY(normalise(saved.norm_side, x));
  }
  const void *input = config.norm_first ? saved.norm_side : x;
  NFC_TRY(nfc_mul_mat_forward(dtype, scratch.merged_qkv, weights.qkv_weight, input,
                              layer.qkv_product, stream));
  NFC_TRY(nfc_split_heads(dtype, saved.qkv, scratch.merged_qkv, weights.qkv_bias, config.batch,
                          config.tokens, 3, config.heads, config.head_size, stream));

  NFC_TRY(nfc_mul_mat_forward(dtype, scratch.scores, qkv.k, qkv.q, layer.head_product, stream));
  NFC_TRY(nfc_masked_softmax_forward(dtype, saved.probabilities, scratch.scores, visible, nullptr,
                                     config.batch, config.heads, config.tokens, config.tokens,
                                     config.batch, config.mask_queries, config.causal, layer.scale,
                                     stream));
  NFC_TRY(nfc_dropout_forward(dtype, saved.dropped, saved.score_mask, saved.probabilities, nullptr,
                              nullptr, layer.score_rows, config.tokens, NFC_IDENTITY,
                              config.score_dropout, config.seed, config.offset, stream));
  // dropped * V has the form of dB = dC * A.
  NFC_TRY(nfc_mul_mat_backward_b(dtype, scratch.heads, saved.dropped, qkv.v, layer.head_product,
                                 stream));
  NFC_TRY(nfc_merge_heads(dtype, saved.context, scratch.heads, config.batch, config.tokens, 1,
                          config.heads, config.head_size, stream));

  NFC_TRY(nfc_mul_mat_forward(dtype, scratch.projection, weights.out_weight, saved.context,
                              layer.out_product, stream));
  void *sum = config.norm_first ? y : saved.norm_side;
  NFC_TRY(nfc_dropout_forward(dtype, sum, saved.output_mask, scratch.projection, weights.out_bias,
                              x, layer.rows, layer.hidden, NFC_IDENTITY, config.output_dropout,
                              config.seed, config.offset + 1, stream));
  return config.norm_first ? cudaSuccess : normalise(y, sum);
}

cudaError_t nfc_attention_backward(void *dx, NfcAttentionGradients gradients, void *scratch_buffer,
                                   const void *dy, const void *saved_buffer, const void *x,
                                   NfcAttentionWeights weights, NfcAttentionConfig config,
                                   cudaStream_t stream) {
  NFC_REQUIRE(valid(config));
  const Layer layer(config);
  NFC_REQUIRE(usable(layer, saved_buffer, scratch_buffer, weights) &&
              present(layer.rows, {dx, dy, x}));
  NFC_REQUIRE(present(1, {gradients.qkv_weight, gradients.qkv_bias, gradients.out_weight,
                          gradients.out_bias, gradients.gamma, gradients.beta}));
  const Saved saved(saved_buffer, layer);
  const Scratch d(scratch_buffer, layer);
  const Qkv qkv(saved.qkv, layer);
  const Qkv dqkv(d.split_qkv, layer);
  const NfcDtype dtype = config.dtype;
  const auto normalise_backward = [&](void *dfrom, const void *dto, const void *from) {
    return nfc_layer_norm_backward(dtype, dfrom, gradients.gamma, gradients.beta, dto, from,
                                   weights.gamma, saved.mean, saved.rstd, d.column_sums, layer.rows,
                                   layer.hidden, stream);
  };

  if (!config.norm_first) {
    NFC_TRY(normalise_backward(d.residual, dy, saved.norm_side));
  }
  const void *dsum = config.norm_first ? dy : d.residual;
  NFC_TRY(nfc_dropout_backward(dtype, d.projection, gradients.out_bias, dsum, saved.output_mask,
                               nullptr, nullptr, d.column_sums, layer.rows, layer.hidden,
                               NFC_IDENTITY, config.output_dropout, stream));
  NFC_TRY(nfc_mul_mat_backward_a(dtype, gradients.out_weight, d.projection, saved.context,
                                 layer.out_product, stream));
  NFC_TRY(nfc_mul_mat_backward_b(dtype, d.context, d.projection, weights.out_weight,
                                 layer.out_product, stream));

  NFC_TRY(nfc_split_heads(dtype, d.heads, d.context, nullptr, config.batch, config.tokens, 1,
                          config.heads, config.head_size, stream));
  NFC_TRY(
      nfc_mul_mat_backward_a(dtype, dqkv.v, saved.dropped, d.heads, layer.head_product, stream));
  NFC_TRY(nfc_mul_mat_forward(dtype, d.scores, qkv.v, d.heads, layer.head_product, stream));
  NFC_TRY(nfc_dropout_backward(dtype, d.scores, nullptr, d.scores, saved.score_mask, nullptr,
                               nullptr, nullptr, layer.score_rows, config.tokens, NFC_IDENTITY,
                               config.score_dropout, stream));
  NFC_TRY(nfc_softmax_backward(dtype, d.scores, d.scores, saved.probabilities, layer.score_rows,
                               config.tokens, layer.scale, stream));
  NFC_TRY(nfc_mul_mat_backward_a(dtype, dqkv.k, d.scores, qkv.q, layer.head_product, stream));
  NFC_TRY(nfc_mul_mat_backward_b(dtype, dqkv.q, d.scores, qkv.k, layer.head_product, stream));

  const void *input = config.norm_first ? saved.norm_side : x;
  NFC_TRY(nfc_merge_heads(dtype, d.merged_qkv, d.split_qkv, config.batch, config.tokens, 3,
                          config.heads, config.head_size, stream));
  NFC_TRY(nfc_column_sum(dtype, gradients.qkv_bias, d.merged_qkv, d.column_sums, layer.rows,
                         3 * layer.hidden, stream));
  NFC_TRY(nfc_mul_mat_backward_a(dtype, gradients.qkv_weight, d.merged_qkv, input,
                                 layer.qkv_product, stream));
  void *dinput = config.norm_first ? d.projection : dx;
  NFC_TRY(nfc_mul_mat_backward_b(dtype, dinput, d.merged_qkv, weights.qkv_weight, layer.qkv_product,
                                 stream));
  if (config.norm_first) {
    NFC_TRY(normalise_backward(dx, dinput, x));
  }
  return nfc_add(dtype, dx, dx, dsum, layer.rows * layer.hidden, stream);
}
