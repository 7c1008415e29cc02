// The block scheduler of a paged KV cache: free, preempt, dispatch and resume, on the device.
//
// Call it once after each generation step. It updates the state in place, in one launch:
// 1. Each finished slot returns its decoder blocks to the free stack. A running slot is needy if
//    it is decoding and has no block for its position.
// 2. While the needy outnumber the free blocks, the running slot with the most decoder blocks, the
//    first on a tie, returns them and is parked.
// 3. Each needy slot that still runs takes a block, in slot order.
// 4. Slots resume from the top of the parked stack, until one wants more blocks than are free. A
//    slot takes blocks for all of its tokens, and starts a prefill of its prompt and all that it
//    generated.
//
// The host admits requests, owns the prompt blocks, and stops a slot when its tokens fill its row
// of the table. Blocks are never lost or duplicated, and prompt entries never change.
#pragma once

#include "../common/api.h"

typedef struct {
  int32_t prompt_length;
  int32_t generated;
  int32_t position;       // prompt_length + generated - 1 while decoding, else 0.
  int32_t prefill;        // Set on resuming: how many tokens of the input row to process.
  int32_t prompt_blocks;  // The first columns of the slot's row of the table.
  int32_t decoder_blocks; // The columns after those.
  int32_t stopped;        // A slot that is stopped and not parked has finished.
  int32_t parked;
} NfcPagedSlot;

typedef struct {
  NfcPagedSlot *slots;      // [slot_count]
  int32_t *table;           // [slot_count, table_width] block ids; -1 is no block.
  int32_t *free_blocks;     // A stack, with room for every decoder block.
  int32_t *free_count;      // Its height.
  int32_t *parked_slots;    // A stack, with room for every slot.
  int32_t *parked_count;    // Its height.
  int32_t *inputs;          // [slot_count, table_width * block_size] token ids.
  const int32_t *prompts;   // Shaped as `inputs`.
  const int32_t *generated; // Shaped as `inputs`.
  int32_t slot_count;
  int32_t table_width; // At least 1.
  int32_t block_size;  // At least 1. The product of table_width and either other is below 2^31.
} NfcPagedState;

NFC_API cudaError_t nfc_paged_step(NfcPagedState state, cudaStream_t stream);
