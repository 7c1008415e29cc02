// Scale, L2 norm, SGD, Adam and LAMB over a list of tensors, 64 tensors to a launch.
//
// A list is a host array of `count` device pointers, and `sizes` is a host array of their element
// counts. Both are copied into the launch, so they may be freed as soon as the call returns.
//
// Weights and gradients are of `dtype`, and optimiser state is float. `masters`, if not null, lists
// float copies of the weights: the step then reads and updates those, and rounds them into
// `weights`.
#pragma once

#include "../common/adam.h"
#include "../common/api.h"

// g = grad / loss_scale + weight_decay * w. With momentum, the buffer b becomes g on the first step
// and momentum * b + (1 - dampening) * g later, and g becomes b, or g + momentum * b for Nesterov.
// Then w = w - learning_rate * g.
typedef struct {
  float learning_rate; // At least 0.
  float momentum;      // At least 0.
  float dampening;     // In [0, 1].
  float weight_decay;  // At least 0.
  float loss_scale;    // Above 0.
  bool nesterov;       // Needs momentum, and no dampening.
  bool first_step;
} NfcSgdOptions;

// How many floats of workspace the norm and LAMB need, or -1 if the sizes are invalid.
NFC_API int64_t nfc_multi_tensor_workspace_floats(const int64_t *sizes, int64_t count);

// outputs = scale * inputs, in place if they are the same. Sets *non_finite to 1 if an input is
// infinite or NaN, and otherwise leaves it alone, so that one flag can serve several calls.
NFC_API cudaError_t nfc_multi_tensor_scale(NfcDtype dtype, void *const *outputs,
                                           int32_t *non_finite, const void *const *inputs,
                                           const int64_t *sizes, int64_t count, float scale,
                                           cudaStream_t stream);

// Writes each tensor's norm to norms[count], and that of them all to *total. Squares are summed in
// float, so a norm above 1.8e19 comes out as infinity.
NFC_API cudaError_t nfc_multi_tensor_l2_norm(NfcDtype dtype, float *total, float *norms,
                                             const void *const *inputs, const int64_t *sizes,
                                             int64_t count, float *workspace, cudaStream_t stream);

// `buffers` may be null if momentum is 0, and is not read on the first step.
NFC_API cudaError_t nfc_multi_tensor_sgd(NfcDtype dtype, void *const *weights,
                                         float *const *masters, const void *const *gradients,
                                         float *const *buffers, const int64_t *sizes, int64_t count,
                                         NfcSgdOptions options, cudaStream_t stream);

// Adam or AdamW, as in common/adam.h.
NFC_API cudaError_t nfc_multi_tensor_adam(NfcDtype dtype, void *const *weights,
                                          float *const *masters, const void *const *gradients,
                                          float *const *m, float *const *v, const int64_t *sizes,
                                          int64_t count, NfcAdamOptions options,
                                          cudaStream_t stream);

// Adam with two changes. The unscaled gradients are shrunk so that their global norm is at most
// max_gradient_norm, which is above 0 and may be infinity. Each tensor's step is multiplied by
// |w| / |update|, or by 1 if either is 0.
//
// *gradient_norm is the norm of the gradients as stored, from nfc_multi_tensor_l2_norm. It is an
// input so that it can span several dtypes or devices.
NFC_API cudaError_t nfc_multi_tensor_lamb(NfcDtype dtype, void *const *weights,
                                          float *const *masters, const void *const *gradients,
                                          float *const *m, float *const *v, const int64_t *sizes,
                                          int64_t count, NfcAdamOptions options,
                                          const float *gradient_norm, float max_gradient_norm,
                                          float *workspace, cudaStream_t stream);
