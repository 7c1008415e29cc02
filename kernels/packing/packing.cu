#include "packing.h"

#include "../common/elementwise.cuh"
#include "../reduce/collectives.cuh"

namespace nfc {
namespace {

// The block writes cumulative[i] = length_of(0) + ... + length_of(i - 1), for i from 0 to count.
template <typename Length>
__device__ void accumulate(int32_t *cumulative, int64_t count, Length length_of) {
  int32_t carried = 0;
  for (int64_t base = 0; base <= count; base += blockDim.x) {
    const int64_t i = base + threadIdx.x;
    const Scan<int32_t> scan = block_scan<int32_t>(i < count ? length_of(i) : 0);
    if (i <= count) {
      cumulative[i] = carried + scan.before;
    }
    carried += scan.total;
  }
}

// The last i in [0, count] with cumulative[i] <= token, so `count` for a token past every record.
__device__ int64_t find_record(const int32_t *cumulative, int64_t count, int64_t token) {
  int64_t low = 0;
  int64_t high = count;
  while (low < high) {
    const int64_t middle = (low + high + 1) / 2;
    if (cumulative[middle] <= token) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

// A block fills one pack at a time.
__global__ void __launch_bounds__(kBlockSize)
    fill_kernel(NfcPacks out, const int32_t *ids, const int32_t *labels,
                const int64_t *record_starts, const int64_t *order, const int64_t *pack_starts) {
  for (int64_t pack = blockIdx.x; pack < out.packs; pack += gridDim.x) {
    const int64_t *records = order + pack_starts[pack];
    const int64_t count = pack_starts[pack + 1] - pack_starts[pack];
    int32_t *cumulative = out.cumulative + pack_starts[pack] + pack;
    accumulate(cumulative, count, [&](int64_t i) {
      return static_cast<int32_t>(record_starts[records[i] + 1] - record_starts[records[i]]);
    });
    __syncthreads(); // Each thread searches what the others wrote.

    for (int64_t token = threadIdx.x; token < out.max_tokens; token += blockDim.x) {
      const int64_t i = find_record(cumulative, count, token);
      const bool padding = i == count;
      const int64_t position = padding ? 0 : token - cumulative[i];
      const int64_t from = padding ? 0 : record_starts[records[i]] + position;
      const int64_t to = pack * out.max_tokens + token;
      out.ids[to] = padding ? out.pad_id : ids[from];
      out.labels[to] = padding ? out.pad_label : labels[from];
      out.positions[to] = static_cast<int32_t>(position);
    }
  }
}

struct PackMask {
  uint8_t *visible;
  const int32_t *positions;
  int64_t max_tokens;

  __device__ void operator()(int64_t row, int64_t col) const {
    const int64_t query = row % max_tokens;
    const int first = count_before<uint8_t>(col, query - positions[row]);
    const int count = count_before<uint8_t>(col, query + 1);
    Pack<uint8_t> seen;
#pragma unroll
    for (int i = 0; i < kWidth<uint8_t>; ++i) {
      seen.at[i] = i >= first && i < count;
    }
    store(visible + row * max_tokens, col, max_tokens, seen);
  }
};

__global__ void __launch_bounds__(kBlockSize)
    row_starts_kernel(int32_t *cumulative, const int32_t *lengths, int64_t batch,
                      int32_t max_length) {
  accumulate(cumulative, batch, [&](int64_t row) { return max(0, min(lengths[row], max_length)); });
}

struct Padding {
  const int32_t *cumulative;
  int64_t max_length;
  int64_t item_bytes;

  // Where an item of the padded array lies in the packed one, or -1 if it is padding.
  __device__ int64_t packed_index(int64_t item) const {
    const int64_t row = item / max_length;
    const int64_t index = cumulative[row] + item % max_length;
    return index < cumulative[row + 1] ? index : -1;
  }
};

struct RemovePadding {
  uint8_t *packed;
  int32_t *offsets;
  const uint8_t *padded;
  Padding padding;

  __device__ void operator()(int64_t item, int64_t col) const {
    const int64_t index = padding.packed_index(item);
    const int64_t bytes = padding.item_bytes;
    if (index < 0) {
      return;
    }
    store(packed + index * bytes, col, bytes, load(padded + item * bytes, col, bytes));
    if (col == 0) {
      offsets[index] = static_cast<int32_t>(item - index);
    }
  }
};

struct RestorePadding {
  uint8_t *padded;
  const uint8_t *packed;
  const uint8_t *filler;
  Padding padding;

  __device__ void operator()(int64_t item, int64_t col) const {
    const int64_t index = padding.packed_index(item);
    const int64_t bytes = padding.item_bytes;
    const uint8_t *from = index < 0 ? filler : packed + index * bytes;
    store(padded + item * bytes, col, bytes, load_if_present(from, 0, col, bytes));
  }
};

bool valid_padded(int64_t batch, int64_t max_length, int64_t item_bytes) {
  return valid_shape({batch, max_length, item_bytes}) && item_bytes >= 1 &&
         max_length <= INT32_MAX && batch * max_length <= INT32_MAX;
}

} // namespace
} // namespace nfc

using namespace nfc;

// Arrays whose size only the device knows may be empty, so they cannot be checked for null.

cudaError_t nfc_pack_fill(NfcPacks packs, const int32_t *ids, const int32_t *labels,
                          const int64_t *record_starts, const int64_t *order,
                          const int64_t *pack_starts, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({packs.packs, packs.max_tokens}) && packs.max_tokens <= INT32_MAX);
  NFC_REQUIRE(present(packs.packs, {packs.cumulative, record_starts, order, pack_starts}));
  NFC_REQUIRE(present(packs.packs * packs.max_tokens, {packs.ids, packs.labels, packs.positions}));
  fill_kernel<<<grid_size(packs.packs), kBlockSize, 0, stream>>>(packs, ids, labels, record_starts,
                                                                 order, pack_starts);
  return cudaGetLastError();
}

cudaError_t nfc_pack_mask(uint8_t *visible, const int32_t *positions, int64_t packs,
                          int64_t max_tokens, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({packs, max_tokens, max_tokens}));
  NFC_REQUIRE(present(packs * max_tokens, {visible, positions}));
  return for_each_pack<uint8_t>(PackMask{visible, positions, max_tokens}, packs * max_tokens,
                                max_tokens, stream);
}

cudaError_t nfc_remove_padding(void *packed, int32_t *offsets, int32_t *cumulative,
                               const void *padded, const int32_t *lengths, int64_t batch,
                               int64_t max_length, int64_t item_bytes, cudaStream_t stream) {
  NFC_REQUIRE(valid_padded(batch, max_length, item_bytes) && cumulative != nullptr);
  NFC_REQUIRE(present(batch, {lengths}) && present(batch * max_length, {padded}));
  row_starts_kernel<<<1, kBlockSize, 0, stream>>>(cumulative, lengths, batch,
                                                  static_cast<int32_t>(max_length));
  NFC_TRY(cudaGetLastError());
  const RemovePadding remove{static_cast<uint8_t *>(packed),
                             offsets,
                             static_cast<const uint8_t *>(padded),
                             {cumulative, max_length, item_bytes}};
  return for_each_pack<uint8_t>(remove, batch * max_length, item_bytes, stream);
}

cudaError_t nfc_restore_padding(void *padded, const void *packed, const int32_t *cumulative,
                                const void *filler, int64_t batch, int64_t max_length,
                                int64_t item_bytes, cudaStream_t stream) {
  NFC_REQUIRE(valid_padded(batch, max_length, item_bytes));
  NFC_REQUIRE(present(batch * max_length, {padded, cumulative}));
  const RestorePadding restore{static_cast<uint8_t *>(padded),
                               static_cast<const uint8_t *>(packed),
                               static_cast<const uint8_t *>(filler),
                               {cumulative, max_length, item_bytes}};
  return for_each_pack<uint8_t>(restore, batch * max_length, item_bytes, stream);
}
