// Decides which records share a pack. It runs on the host and needs no CUDA.
//
// A pack holds at most max_tokens tokens. A longer record is left out, and counts for no group.
// - NFC_PACK_PLAIN keeps one pack open, and starts the next when a record does not fit.
// - NFC_PACK_GREEDY takes records in groups of group_size. Each goes to the group's pack with the
//   most room, the earliest on a tie, or to a new pack if it does not fit there.
#pragma once

#include <stdint.h>

#define NFC_PACK_GROUP_SIZE 500 // A usual group_size.

typedef enum { NFC_PACK_PLAIN = 0, NFC_PACK_GREEDY = 1 } NfcPackStrategy;

#ifdef __cplusplus
extern "C" {
#endif

// Pack k holds the records order[pack_starts[k]] to order[pack_starts[k + 1] - 1], in arrival
// order. The records that were left out follow, from order[pack_starts[*packs]] to the end.
// `lengths` and `order` have `records` entries, and pack_starts has room for one more.
//
// Returns 0, ENOMEM, or EINVAL for a negative number, a missing array or a group_size below 1.
int nfc_pack_plan(int64_t *packs, int64_t *order, int64_t *pack_starts, const int64_t *lengths,
                  int64_t records, int64_t max_tokens, NfcPackStrategy strategy,
                  int64_t group_size);

#ifdef __cplusplus
}
#endif
