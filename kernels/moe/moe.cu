#include "moe.h"

#include "../common/elementwise.cuh"
#include "../reduce/rows.cuh"

namespace nfc {
namespace {

constexpr int kMostChoices = 2;

// A block counts down one expert's column at a time.
__global__ void __launch_bounds__(kBlockSize)
    assign_kernel(int32_t *slots, int32_t *owners, const int32_t *choices, NfcMoeShape shape) {
  const int64_t count = shape.top_k * shape.tokens;
  for (int64_t expert = blockIdx.x; expert < shape.experts; expert += gridDim.x) {
    const int64_t first_slot = expert * shape.capacity;
    int64_t taken = 0;
    for (int64_t base = 0; base < count; base += blockDim.x) {
      const int64_t choice = base + threadIdx.x;
      const bool chosen = choice < count && choices[choice] == expert;
      const Scan<int> scan = block_scan<int>(chosen);
      const int64_t place = taken + scan.before;
      if (chosen && place < shape.capacity) {
        slots[choice] = static_cast<int32_t>(first_slot + place);
        owners[first_slot + place] = static_cast<int32_t>(choice);
      }
      taken += scan.total;
    }
    for (int64_t place = taken + threadIdx.x; place < shape.capacity; place += blockDim.x) {
      owners[first_slot + place] = -1;
    }
  }
}

// slot_rows[slot] = gate * token_rows[the token that owns it]. Null gates are all 1.
template <typename T>
struct ToSlots {
  T *slot_rows;
  const T *token_rows;
  const float *gates;
  const int32_t *owners;
  NfcMoeShape shape;

  __device__ void operator()(int64_t slot, int64_t col) const {
    const int32_t choice = owners[slot];
    Floats<T> value{};
    if (choice >= 0) {
      const float gate = gates ? gates[choice] : 1.0f;
      value = load_floats(token_rows + choice % shape.tokens * shape.width, col, shape.width);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        value.at[i] *= gate;
      }
    }
    store_floats(slot_rows + slot * shape.width, col, shape.width, value);
  }
};

// token_rows[token] = the sum of gate * slot_rows[slot] over its choices. Null gates are all 1.
template <typename T>
struct ToTokens {
  T *token_rows;
  const T *slot_rows;
  const float *gates;
  const int32_t *slots;
  NfcMoeShape shape;

  __device__ void operator()(int64_t token, int64_t col) const {
    Floats<T> sum{};
    for (int64_t choice = token; choice < shape.top_k * shape.tokens; choice += shape.tokens) {
      const int32_t slot = slots[choice];
      if (slot >= 0) {
        const float gate = gates ? gates[choice] : 1.0f;
        const Floats<T> value = load_floats(slot_rows + slot * shape.width, col, shape.width);
#pragma unroll
        for (int i = 0; i < kWidth<T>; ++i) {
          sum.at[i] += gate * value.at[i];
        }
      }
    }
    store_floats(token_rows + token * shape.width, col, shape.width, sum);
  }
};

template <typename T>
__global__ void __launch_bounds__(kLargestTeam)
    gate_gradient_kernel(float *dgates, const T *dtoken_rows, const T *slot_rows,
                         const int32_t *slots, NfcMoeShape shape) {
  for_each_row(shape.top_k * shape.tokens, [&](int64_t choice) {
    const int32_t slot = slots[choice];
    const T *dtoken = dtoken_rows + choice % shape.tokens * shape.width;
    float dot = 0.0f;
    for (int64_t k = 0; slot >= 0 && pack_column<T>(k) < shape.width; ++k) {
      const Pack<T> gradient = load(dtoken, pack_column<T>(k), shape.width);
      const Floats<T> value =
          load_floats(slot_rows + slot * shape.width, pack_column<T>(k), shape.width);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        dot += to_float(gradient.at[i]) * value.at[i];
      }
    }
    dot = team_reduce(dot, Sum{});
    if (threadIdx.x == 0) {
      dgates[choice] = dot;
    }
  });
}

bool valid(const NfcMoeShape &shape) {
  return shape.top_k >= 1 && shape.top_k <= kMostChoices &&
         valid_shape({shape.top_k, shape.tokens, shape.width}) &&
         valid_shape({shape.experts, shape.capacity, shape.width}) &&
         shape.top_k * shape.tokens <= INT32_MAX && shape.experts * shape.capacity <= INT32_MAX;
}

bool rows_present(const NfcMoeShape &shape, const void *token_rows, const void *slot_rows) {
  return present(shape.tokens * shape.width, {token_rows}) &&
         present(shape.experts * shape.capacity * shape.width, {slot_rows});
}

cudaError_t to_slots(NfcDtype dtype, void *slot_rows, const void *token_rows, const float *gates,
                     const int32_t *owners, const NfcMoeShape &shape, cudaStream_t stream) {
  NFC_REQUIRE(valid(shape) && rows_present(shape, token_rows, slot_rows));
  NFC_REQUIRE(present(shape.experts * shape.capacity, {owners}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const ToSlots<T> gather{static_cast<T *>(slot_rows), static_cast<const T *>(token_rows), gates,
                            owners, shape};
    return for_each_pack<T>(gather, shape.experts * shape.capacity, shape.width, stream);
  });
}

cudaError_t to_tokens(NfcDtype dtype, void *token_rows, const void *slot_rows, const float *gates,
                      const int32_t *slots, const NfcMoeShape &shape, cudaStream_t stream) {
  NFC_REQUIRE(valid(shape) && rows_present(shape, token_rows, slot_rows));
  NFC_REQUIRE(present(shape.tokens, {slots}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const ToTokens<T> gather{static_cast<T *>(token_rows), static_cast<const T *>(slot_rows), gates,
                             slots, shape};
    return for_each_pack<T>(gather, shape.tokens, shape.width, stream);
  });
}

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_moe_assign(int32_t *slots, int32_t *owners, const int32_t *choices,
                           NfcMoeShape shape, cudaStream_t stream) {
  NFC_REQUIRE(valid(shape) && present(shape.tokens, {slots, choices}));
  NFC_REQUIRE(present(shape.experts * shape.capacity, {owners}));
  if (shape.tokens > 0) { // Every choice starts as dropped: -1 is all bits set.
    NFC_TRY(cudaMemsetAsync(slots, 0xff, shape.top_k * shape.tokens * sizeof(int32_t), stream));
  }
  assign_kernel<<<grid_size(shape.experts), kBlockSize, 0, stream>>>(slots, owners, choices, shape);
  return cudaGetLastError();
}

cudaError_t nfc_moe_dispatch_forward(NfcDtype dtype, void *slot_rows, const void *token_rows,
                                     const int32_t *owners, NfcMoeShape shape,
                                     cudaStream_t stream) {
  return to_slots(dtype, slot_rows, token_rows, nullptr, owners, shape, stream);
}

cudaError_t nfc_moe_dispatch_backward(NfcDtype dtype, void *dtoken_rows, const void *dslot_rows,
                                      const int32_t *slots, NfcMoeShape shape,
                                      cudaStream_t stream) {
  return to_tokens(dtype, dtoken_rows, dslot_rows, nullptr, slots, shape, stream);
}

cudaError_t nfc_moe_combine_forward(NfcDtype dtype, void *token_rows, const void *slot_rows,
                                    const float *gates, const int32_t *slots, NfcMoeShape shape,
                                    cudaStream_t stream) {
  NFC_REQUIRE(present(shape.tokens, {gates}));
  return to_tokens(dtype, token_rows, slot_rows, gates, slots, shape, stream);
}

cudaError_t nfc_moe_combine_backward(NfcDtype dtype, void *dslot_rows, float *dgates,
                                     const void *dtoken_rows, const void *slot_rows,
                                     const float *gates, const int32_t *slots,
                                     const int32_t *owners, NfcMoeShape shape,
                                     cudaStream_t stream) {
  NFC_REQUIRE(valid(shape) && rows_present(shape, dtoken_rows, slot_rows));
  NFC_REQUIRE(present(shape.tokens, {dgates, gates, slots}));
  NFC_TRY(to_slots(dtype, dslot_rows, dtoken_rows, gates, owners, shape, stream));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const RowLaunch launch = row_launch<T>(shape.top_k * shape.tokens, shape.width);
    gate_gradient_kernel<<<launch.grid, launch.block, 0, stream>>>(
        dgates, static_cast<const T *>(dtoken_rows), static_cast<const T *>(slot_rows), slots,
        shape);
    return cudaGetLastError();
  });
}
