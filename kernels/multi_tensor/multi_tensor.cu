#include "multi_tensor.h"

#include "chunks.cuh"

namespace nfc {
namespace {

template <typename T>
struct Scale {
  int32_t *non_finite;
  float scale;

  __device__ void operator()(const Chunk<2> &chunk) const {
    bool finite = true;
    chunk.for_each<T>([&](int64_t col) {
      Floats<T> value = load_floats(chunk.in<T>(1), col, chunk.end);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        finite &= isfinite(value.at[i]);
        value.at[i] *= scale;
      }
      store_floats(chunk.in<T>(0), col, chunk.end, value);
    });
    if (!finite) {
      atomicExch(non_finite, 1);
    }
  }
};

// Writes the sum of `value` over the block to *sum.
__device__ void store_block_sum(float *sum, float value) {
  value = block_reduce(value, Sum{});
  if (threadIdx.x == 0) {
    *sum = value;
  }
}

template <typename T>
struct SumSquares {
  float *of_chunk;

  __device__ void operator()(const Chunk<1> &chunk) const {
    float squares = 0.0f;
    chunk.for_each<T>([&](int64_t col) {
      const Floats<T> value = load_floats(chunk.in<T>(0), col, chunk.end);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        squares += value.at[i] * value.at[i];
      }
    });
    store_block_sum(of_chunk + chunk.index, squares);
  }
};

// Turns the sums of squares of a tensor's chunks into its norm.
__global__ void __launch_bounds__(kBlockSize)
    tensor_norm_kernel(float *norms, const float *of_chunk, const __grid_constant__ Batch batch) {
  for (int tensor = blockIdx.x; tensor < batch.count; tensor += gridDim.x) {
    float squares = 0.0f;
    const int64_t end = batch.first_chunk[tensor + 1];
    for (int64_t chunk = batch.first_chunk[tensor] + threadIdx.x; chunk < end;
         chunk += blockDim.x) {
      squares += of_chunk[chunk];
    }
    squares = block_reduce(squares, Sum{});
    if (threadIdx.x == 0) {
      norms[batch.first_tensor + tensor] = sqrtf(squares);
    }
  }
}

cudaError_t tensor_norms(float *norms, const float *of_chunk, Sizes sizes, cudaStream_t stream) {
  return for_each_batch(sizes, [&](const Batch &batch) {
    tensor_norm_kernel<<<grid_size(batch.count), kBlockSize, 0, stream>>>(norms, of_chunk, batch);
    return cudaGetLastError();
  });
}

__global__ void __launch_bounds__(kBlockSize)
    total_norm_kernel(float *total, const float *norms, int64_t count) {
  float squares = 0.0f;
  for (int64_t tensor = threadIdx.x; tensor < count; tensor += blockDim.x) {
    squares += norms[tensor] * norms[tensor];
  }
  squares = block_reduce(squares, Sum{});
  if (threadIdx.x == 0) {
    *total = sqrtf(squares);
  }
}

// The order of an optimiser's lists. SGD keeps its momentum buffer in place of m, and has no v.
enum { kWeights, kMasters, kGradients, kM, kV, kOptimiserLists };
using OptimiserChunk = Chunk<kOptimiserLists>;

template <typename T>
__device__ Floats<T> load_state(const OptimiserChunk &chunk, int list, int64_t col) {
  return load<float, kWidth<T>>(chunk.in<float>(list), col, chunk.end);
}

template <typename T>
__device__ Floats<T> load_weights(const OptimiserChunk &chunk, int64_t col) {
  return chunk.lists[kMasters] ? load_state<T>(chunk, kMasters, col)
                               : load_floats(chunk.in<T>(kWeights), col, chunk.end);
}

template <typename T>
__device__ void store_weights(const OptimiserChunk &chunk, int64_t col, const Floats<T> &weight) {
  store_floats(chunk.in<T>(kWeights), col, chunk.end, weight);
  if (chunk.lists[kMasters]) {
    store(chunk.in<float>(kMasters), col, chunk.end, weight);
  }
}

template <typename T>
struct Sgd {
  NfcSgdOptions options;

  __device__ void operator()(const OptimiserChunk &chunk) const {
    const float unscale = 1.0f / options.loss_scale;
    const bool buffered = options.momentum > 0.0f;
    const bool carried = buffered && !options.first_step;
    chunk.for_each<T>([&](int64_t col) {
      const Pack<T> gradient = load(chunk.in<T>(kGradients), col, chunk.end);
      Floats<T> buffer = carried ? load_state<T>(chunk, kM, col) : Floats<T>{};
      Floats<T> weight = load_weights<T>(chunk, col);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        const float g = to_float(gradient.at[i]) * unscale + options.weight_decay * weight.at[i];
        buffer.at[i] =
            carried ? options.momentum * buffer.at[i] + (1.0f - options.dampening) * g : g;
        const float step = options.nesterov ? g + options.momentum * buffer.at[i] : buffer.at[i];
        weight.at[i] -= options.learning_rate * step;
      }
      store_weights<T>(chunk, col, weight);
      if (buffered) {
        store(chunk.in<float>(kM), col, chunk.end, buffer);
      }
    });
  }
};

template <typename T>
struct AdamPack {
  Floats<T> weight;
  Floats<T> update;
};

// Advances one pack of m and v with its gradient times `clip`, and stores them.
template <typename T>
__device__ AdamPack<T> advance_moments(const AdamStep &step, const OptimiserChunk &chunk,
                                       int64_t col, float clip) {
  const Pack<T> gradient = load(chunk.in<T>(kGradients), col, chunk.end);
  Floats<T> m = load_state<T>(chunk, kM, col);
  Floats<T> v = load_state<T>(chunk, kV, col);
  AdamPack<T> pack{load_weights<T>(chunk, col), {}};
  const int count = count_before<T>(col, chunk.end);
#pragma unroll
  for (int i = 0; i < kWidth<T>; ++i) {
    step.advance(pack.weight.at[i], to_float(gradient.at[i]) * clip, m.at[i], v.at[i]);
    // With an epsilon of 0, the zeros past the end would put 0 / 0 into LAMB's norm.
    pack.update.at[i] = i < count ? step.update(pack.weight.at[i], m.at[i], sqrtf(v.at[i])) : 0.0f;
  }
  store(chunk.in<float>(kM), col, chunk.end, m);
  store(chunk.in<float>(kV), col, chunk.end, v);
  return pack;
}

template <typename T>
struct Adam {
  AdamStep step;

  __device__ void operator()(const OptimiserChunk &chunk) const {
    chunk.for_each<T>([&](int64_t col) {
      AdamPack<T> pack = advance_moments<T>(step, chunk, col, 1.0f);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        pack.weight.at[i] -= step.learning_rate * pack.update.at[i];
      }
      store_weights<T>(chunk, col, pack.weight);
    });
  }
};

// LAMB's first pass: advances the moments, and sums the squares of the weights and the update.
template <typename T>
struct LambMeasure {
  AdamStep step;
  const float *gradient_norm;
  float max_gradient_norm;
  float *weight_squares;
  float *update_squares;

  __device__ void operator()(const OptimiserChunk &chunk) const {
    const float norm = *gradient_norm * step.unscale;
    const float clip = norm > max_gradient_norm ? max_gradient_norm / norm : 1.0f;
    float weights = 0.0f;
    float updates = 0.0f;
    chunk.for_each<T>([&](int64_t col) {
      const AdamPack<T> pack = advance_moments<T>(step, chunk, col, clip);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        weights += pack.weight.at[i] * pack.weight.at[i];
        updates += pack.update.at[i] * pack.update.at[i];
      }
    });
    store_block_sum(weight_squares + chunk.index, weights);
    store_block_sum(update_squares + chunk.index, updates);
  }
};

// LAMB's second pass. It computes the update again, which spares a buffer the size of the model.
template <typename T>
struct LambApply {
  AdamStep step;
  const float *weight_norms;
  const float *update_norms;

  __device__ void operator()(const OptimiserChunk &chunk) const {
    const float weight_norm = weight_norms[chunk.tensor];
    const float update_norm = update_norms[chunk.tensor];
    const float trust =
        weight_norm == 0.0f || update_norm == 0.0f ? 1.0f : weight_norm / update_norm;
    chunk.for_each<T>([&](int64_t col) {
      const Floats<T> m = load_state<T>(chunk, kM, col);
      const Floats<T> v = load_state<T>(chunk, kV, col);
      Floats<T> weight = load_weights<T>(chunk, col);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        weight.at[i] -=
            step.learning_rate * trust * step.update(weight.at[i], m.at[i], sqrtf(v.at[i]));
      }
      store_weights<T>(chunk, col, weight);
    });
  }
};

bool valid(const NfcSgdOptions &options) {
  const bool rates =
      options.learning_rate >= 0 && options.weight_decay >= 0 && options.loss_scale > 0;
  const bool momentum = options.momentum >= 0 && options.dampening >= 0 && options.dampening <= 1;
  return rates && momentum &&
         (!options.nesterov || (options.momentum > 0 && options.dampening == 0));
}

} // namespace
} // namespace nfc

using namespace nfc;

int64_t nfc_multi_tensor_workspace_floats(const int64_t *sizes, int64_t count) {
  const int64_t chunks = Sizes{sizes, count}.chunks();
  return chunks < 0 ? -1 : 2 * (chunks + count);
}

cudaError_t nfc_multi_tensor_scale(NfcDtype dtype, void *const *outputs, int32_t *non_finite,
                                   const void *const *inputs, const int64_t *sizes, int64_t count,
                                   float scale, cudaStream_t stream) {
  const Sizes tensors{sizes, count};
  NFC_REQUIRE(tensors.cover({outputs, inputs}) && non_finite != nullptr);
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    return for_each_chunk(Scale<T>{non_finite, scale}, {outputs, inputs}, tensors, stream);
  });
}

cudaError_t nfc_multi_tensor_l2_norm(NfcDtype dtype, float *total, float *norms,
                                     const void *const *inputs, const int64_t *sizes, int64_t count,
                                     float *workspace, cudaStream_t stream) {
  const Sizes tensors{sizes, count};
  NFC_REQUIRE(tensors.cover({inputs}) && total != nullptr && present(count, {norms, workspace}));
  NFC_TRY(dispatch(dtype, [&](auto element) {
    return for_each_chunk(SumSquares<decltype(element)>{workspace}, {inputs}, tensors, stream);
  }));
  NFC_TRY(tensor_norms(norms, workspace, tensors, stream));
  total_norm_kernel<<<1, kBlockSize, 0, stream>>>(total, norms, count);
  return cudaGetLastError();
}

cudaError_t nfc_multi_tensor_sgd(NfcDtype dtype, void *const *weights, float *const *masters,
                                 const void *const *gradients, float *const *buffers,
                                 const int64_t *sizes, int64_t count, NfcSgdOptions options,
                                 cudaStream_t stream) {
  const Sizes tensors{sizes, count};
  NFC_REQUIRE(valid(options) && tensors.cover({weights, gradients}));
  NFC_REQUIRE(masters == nullptr || tensors.cover({masters}));
  NFC_REQUIRE(options.momentum == 0 || tensors.cover({buffers}));
  const List lists[kOptimiserLists] = {weights, masters, gradients, buffers, List{}};
  return dispatch(dtype, [&](auto element) {
    return for_each_chunk(Sgd<decltype(element)>{options}, lists, tensors, stream);
  });
}

cudaError_t nfc_multi_tensor_adam(NfcDtype dtype, void *const *weights, float *const *masters,
                                  const void *const *gradients, float *const *m, float *const *v,
                                  const int64_t *sizes, int64_t count, NfcAdamOptions options,
                                  cudaStream_t stream) {
  const Sizes tensors{sizes, count};
  NFC_REQUIRE(valid(options) && tensors.cover({weights, gradients, m, v}));
  NFC_REQUIRE(masters == nullptr || tensors.cover({masters}));
  const List lists[kOptimiserLists] = {weights, masters, gradients, m, v};
  return dispatch(dtype, [&](auto element) {
    return for_each_chunk(Adam<decltype(element)>{AdamStep(options)}, lists, tensors, stream);
  });
}

cudaError_t nfc_multi_tensor_lamb(NfcDtype dtype, void *const *weights, float *const *masters,
                                  const void *const *gradients, float *const *m, float *const *v,
                                  const int64_t *sizes, int64_t count, NfcAdamOptions options,
                                  const float *gradient_norm, float max_gradient_norm,
                                  float *workspace, cudaStream_t stream) {
  const Sizes tensors{sizes, count};
  NFC_REQUIRE(valid(options) && tensors.cover({weights, gradients, m, v}));
  NFC_REQUIRE(masters == nullptr || tensors.cover({masters}));
  NFC_REQUIRE(max_gradient_norm > 0.0f && present(count, {gradient_norm, workspace}));
  const List lists[kOptimiserLists] = {weights, masters, gradients, m, v};
  const AdamStep step(options);
  float *weight_norms = workspace;
  float *update_norms = weight_norms + count;
  float *weight_squares = update_norms + count;
  float *update_squares = weight_squares + tensors.chunks();
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const LambMeasure<T> measure{step, gradient_norm, max_gradient_norm, weight_squares,
                                 update_squares};
    NFC_TRY(for_each_chunk(measure, lists, tensors, stream));
    NFC_TRY(tensor_norms(weight_norms, weight_squares, tensors, stream));
    NFC_TRY(tensor_norms(update_norms, update_squares, tensors, stream));
    return for_each_chunk(LambApply<T>{step, weight_norms, update_norms}, lists, tensors, stream);
  });
}
