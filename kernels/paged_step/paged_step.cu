// One block runs the whole step. Slot s belongs to thread s % kBlockSize, which alone touches the
// fields that change. Every thread keeps the same copy of the two stack heights, and the barriers
// inside block_scan and block_reduce order the pushes before the pops.
#include "paged_step.h"

#include "../reduce/collectives.cuh"

namespace nfc {
namespace {

struct Scheduler {
  NfcPagedState state;
  int free_count;
  int parked_count;

  __device__ static bool owns(int slot) { return slot % kBlockSize == threadIdx.x; }

  __device__ int32_t *row(int64_t slot) const { return state.table + slot * state.table_width; }

  __device__ bool needy(int64_t index) const {
    const NfcPagedSlot &slot = state.slots[index];
    const int column = slot.position / state.block_size;
    return !slot.stopped && slot.position != 0 && column < state.table_width &&
           row(index)[column] == -1;
  }

  // Moves a slot's decoder blocks to the free stack, from height `height` up.
  __device__ void release(int64_t index, int height) const {
    NfcPagedSlot &slot = state.slots[index];
    int32_t *blocks = row(index) + slot.prompt_blocks;
    for (int i = 0; i < slot.decoder_blocks; ++i) {
      state.free_blocks[height + i] = blocks[i];
      blocks[i] = -1;
    }
    slot.decoder_blocks = 0;
  }

  __device__ void free_finished() {
    for (int64_t base = 0; base < state.slot_count; base += kBlockSize) {
      const int64_t index = base + threadIdx.x;
      const bool finished =
          index < state.slot_count && state.slots[index].stopped && !state.slots[index].parked;
      const Scan<int> scan = block_scan(finished ? state.slots[index].decoder_blocks : 0);
      if (finished) {
        release(index, free_count + scan.before);
      }
      free_count += scan.total;
    }
  }

  __device__ int count_needy() const {
    int count = 0;
    for (int64_t index = threadIdx.x; index < state.slot_count; index += kBlockSize) {
      count += needy(index);
    }
    return block_reduce(count, Sum{});
  }

  // A victim may have no block to give, but it does stop running, so preemption always ends.
  __device__ void preempt_one() {
    // The largest key has the most blocks, and then the lowest index.
    int64_t key = -1;
    for (int64_t index = threadIdx.x; index < state.slot_count; index += kBlockSize) {
      const NfcPagedSlot &slot = state.slots[index];
      if (!slot.stopped) {
        key = Max{}(key, int64_t{slot.decoder_blocks} << 32 | (INT32_MAX - index));
      }
    }
    key = block_reduce(key, Max{});
    const auto victim = static_cast<int>(INT32_MAX - (key & INT32_MAX));
    if (owns(victim)) {
      release(victim, free_count);
      NfcPagedSlot &slot = state.slots[victim];
      slot.stopped = slot.parked = 1;
      slot.position = 0;
      state.parked_slots[parked_count] = victim;
    }
    free_count += static_cast<int>(key >> 32);
    ++parked_count;
  }

  __device__ void serve_needy() {
    for (int64_t base = 0; base < state.slot_count; base += kBlockSize) {
      const int64_t index = base + threadIdx.x;
      const bool takes = index < state.slot_count && needy(index);
      const Scan<int> scan = block_scan<int>(takes);
      if (takes) {
        NfcPagedSlot &slot = state.slots[index];
        row(index)[slot.position / state.block_size] =
            state.free_blocks[free_count - 1 - scan.before];
        ++slot.decoder_blocks;
      }
      free_count -= scan.total;
    }
  }

  // Resumes the slot on top of the parked stack, if the free stack can serve it.
  __device__ bool resume_one() {
    const int index = state.parked_slots[parked_count - 1];
    NfcPagedSlot &slot = state.slots[index];
    const int tokens = slot.prompt_length + slot.generated;
    const int wanted =
        max(0, static_cast<int>(ceil_div(tokens, state.block_size)) - slot.prompt_blocks);
    if (wanted > free_count) {
      return false;
    }

    for (int64_t i = threadIdx.x; i < wanted; i += kBlockSize) {
      row(index)[slot.prompt_blocks + i] = state.free_blocks[free_count - 1 - i];
    }
    const int64_t start = int64_t{index} * state.table_width * state.block_size;
    for (int64_t i = threadIdx.x; i < tokens; i += kBlockSize) {
      state.inputs[start + i] = i < slot.prompt_length
                                    ? state.prompts[start + i]
                                    : state.generated[start + i - slot.prompt_length];
    }
    if (owns(index)) {
      slot.decoder_blocks = wanted;
      slot.prefill = tokens;
      slot.stopped = slot.parked = 0;
    }
    free_count -= wanted;
    --parked_count;
    return true;
  }
};

__global__ void __launch_bounds__(kBlockSize) paged_step_kernel(NfcPagedState state) {
  Scheduler scheduler{state, *state.free_count, *state.parked_count};
  scheduler.free_finished();
  while (scheduler.count_needy() > scheduler.free_count) {
    scheduler.preempt_one();
  }
  scheduler.serve_needy();
  while (scheduler.parked_count > 0 && scheduler.resume_one()) {
  }
  if (threadIdx.x == 0) {
    *state.free_count = scheduler.free_count;
    *state.parked_count = scheduler.parked_count;
  }
}

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_paged_step(NfcPagedState state, cudaStream_t stream) {
  const int64_t width = state.table_width;
  NFC_REQUIRE(state.slot_count >= 0 && width >= 1 && state.block_size >= 1);
  NFC_REQUIRE(width * state.slot_count <= INT32_MAX && width * state.block_size <= INT32_MAX);
  NFC_REQUIRE(state.free_count != nullptr && state.parked_count != nullptr);
  NFC_REQUIRE(present(state.slot_count, {state.slots, state.table, state.parked_slots, state.inputs,
                                         state.prompts, state.generated}));
  paged_step_kernel<<<1, kBlockSize, 0, stream>>>(state);
  return cudaGetLastError();
}
