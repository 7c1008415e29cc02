// Runs an operation over lists of tensors, in few launches.
//
// Tensors are cut into chunks, which are numbered across the whole list, and a block takes a chunk
// at a time. Addresses and sizes travel as kernel parameters, so nothing is copied to the device.
#pragma once

#include "../common/pack.cuh"
#include "../reduce/collectives.cuh"

namespace nfc {

constexpr int64_t kChunkSize = 8192;
constexpr int kBatchTensors = 64; // With five lists, that fits the 4 KiB of kernel parameters.

// The tensors of one launch.
struct Batch {
  int64_t first_tensor;
  int64_t count;
  int64_t sizes[kBatchTensors];
  int64_t first_chunk[kBatchTensors + 1];
};

template <int kLists>
struct Addresses {
  void *of[kLists][kBatchTensors];
};

// Elements [begin, end) of the same tensor in each list.
template <int kLists>
struct Chunk {
  int64_t index;
  int64_t tensor;
  int64_t begin;
  int64_t end;
  void *lists[kLists];

  template <typename T>
  __device__ T *in(int list) const {
    return static_cast<T *>(lists[list]);
  }

  // Calls visit(col) for each of the calling thread's packs.
  template <typename T, typename Visit>
  __device__ void for_each(Visit visit) const {
    for (int64_t col = begin + threadIdx.x * kWidth<T>; col < end; col += kBlockSize * kWidth<T>) {
      visit(col);
    }
  }
};

template <int kLists, typename Operation>
static __global__ void __launch_bounds__(kBlockSize)
    chunk_kernel(Operation operation, const __grid_constant__ Batch batch,
                 const __grid_constant__ Addresses<kLists> addresses) {
  int tensor = 0;
  for (int64_t index = batch.first_chunk[0] + blockIdx.x; index < batch.first_chunk[batch.count];
       index += gridDim.x) {
    while (batch.first_chunk[tensor + 1] <= index) {
      ++tensor;
    }
    const int64_t begin = (index - batch.first_chunk[tensor]) * kChunkSize;
    const int64_t end = smaller(begin + kChunkSize, batch.sizes[tensor]);
    Chunk<kLists> chunk{index, batch.first_tensor + tensor, begin, end, {}};
#pragma unroll
    for (int list = 0; list < kLists; ++list) {
      chunk.lists[list] = addresses.of[list][tensor];
    }
    operation(chunk);
  }
}

// A host array of device pointers. It may be null, and then all of its tensors are.
struct List {
  const void *const *tensors = nullptr;

  List() = default;

  template <typename T>
  List(T *const *pointers) : tensors(reinterpret_cast<const void *const *>(pointers)) {}
};

struct Sizes {
  const int64_t *of;
  int64_t count;

  // How many chunks there are in all, or -1 if the sizes are invalid.
  int64_t chunks() const {
    if (count < 0 || !present(count, {of})) {
      return -1;
    }
    int64_t total = 0;
    for (int64_t tensor = 0; tensor < count; ++tensor) {
      if (!valid_shape({of[tensor]})) {
        return -1;
      }
      total += ceil_div(of[tensor], kChunkSize);
    }
    return total;
  }

  // True if the sizes are valid and each list has every tensor that is not empty.
  bool cover(std::initializer_list<List> lists) const {
    bool complete = chunks() >= 0;
    for (const List &list : lists) {
      for (int64_t tensor = 0; complete && tensor < count; ++tensor) {
        complete = list.tensors && present(of[tensor], {list.tensors[tensor]});
      }
    }
    return complete;
  }
};

// Calls launch(batch) for each run of up to kBatchTensors tensors.
template <typename Launch>
cudaError_t for_each_batch(Sizes sizes, Launch launch) {
  Batch batch{};
  for (; batch.first_tensor < sizes.count; batch.first_tensor += kBatchTensors) {
    batch.first_chunk[0] = batch.first_chunk[batch.count];
    batch.count = smaller<int64_t>(sizes.count - batch.first_tensor, kBatchTensors);
    for (int tensor = 0; tensor < batch.count; ++tensor) {
      batch.sizes[tensor] = sizes.of[batch.first_tensor + tensor];
      batch.first_chunk[tensor + 1] =
          batch.first_chunk[tensor] + ceil_div(batch.sizes[tensor], kChunkSize);
    }
    NFC_TRY(launch(batch));
  }
  return cudaSuccess;
}

// Calls operation(chunk) on the device, from every thread of one block, for each chunk.
template <int kLists, typename Operation>
cudaError_t for_each_chunk(Operation operation, const List (&lists)[kLists], Sizes sizes,
                           cudaStream_t stream) {
  return for_each_batch(sizes, [&](const Batch &batch) {
    Addresses<kLists> addresses{};
    for (int list = 0; list < kLists; ++list) {
      for (int tensor = 0; lists[list].tensors && tensor < batch.count; ++tensor) {
        addresses.of[list][tensor] =
            const_cast<void *>(lists[list].tensors[batch.first_tensor + tensor]);
      }
    }
    const unsigned blocks = grid_size(batch.first_chunk[batch.count] - batch.first_chunk[0]);
    chunk_kernel<<<blocks, kBlockSize, 0, stream>>>(operation, batch, addresses);
    return cudaGetLastError();
  });
}

} // namespace nfc
