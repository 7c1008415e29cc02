// Padding-free batches: join records into packs, mask them apart, and remove or restore padding.
//
// plan.h decides on the host which records share a pack. The functions here build the packs on
// the device, from copies of its `order` and `pack_starts`.
#pragma once

#include "../common/api.h"
#include "plan.h"

typedef struct {
  int32_t *ids;       // [packs, max_tokens]; pad_id after the last record.
  int32_t *labels;    // [packs, max_tokens]; pad_label after the last record.
  int32_t *positions; // [packs, max_tokens]; they restart at each record, and are 0 in padding.
  // Pack k's cumulative lengths start with a 0 at entry pack_starts[k] + k, and have one more
  // entry for each of its records. There are pack_starts[packs] + packs in all.
  int32_t *cumulative;
  int64_t packs;
  int64_t max_tokens; // Below 2^31.
  int32_t pad_id;
  int32_t pad_label;
} NfcPacks;

// Record r is ids[record_starts[r]] to ids[record_starts[r + 1] - 1], and likewise its labels.
NFC_API cudaError_t nfc_pack_fill(NfcPacks packs, const int32_t *ids, const int32_t *labels,
                                  const int64_t *record_starts, const int64_t *order,
                                  const int64_t *pack_starts, cudaStream_t stream);

// visible[pack, query, key] is 1 if the key is in the query's record and not after it, else 0: a
// block-diagonal causal mask, as softmax.h takes it. A padding token sees only itself.
NFC_API cudaError_t nfc_pack_mask(uint8_t *visible, const int32_t *positions, int64_t packs,
                                  int64_t max_tokens, cudaStream_t stream);

// `padded` is [batch, max_length] items of item_bytes each, with batch * max_length below 2^31. An
// item may be a token id or a whole hidden vector. Lengths are clamped to [0, max_length].
//
// Writes the first lengths[b] items of each row end to end in `packed`, and cumulative[batch + 1]
// with where each row starts. Kept item t came from flat index t + offsets[t].
NFC_API cudaError_t nfc_remove_padding(void *packed, int32_t *offsets, int32_t *cumulative,
                                       const void *padded, const int32_t *lengths, int64_t batch,
                                       int64_t max_length, int64_t item_bytes, cudaStream_t stream);

// The inverse. The padding gets copies of the item at `filler`, or zeros if that is null.
NFC_API cudaError_t nfc_restore_padding(void *padded, const void *packed, const int32_t *cumulative,
                                        const void *filler, int64_t batch, int64_t max_length,
                                        int64_t item_bytes, cudaStream_t stream);
