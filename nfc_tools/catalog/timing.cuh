// The buffers and the stopwatch of `nfc kernels bench`, whose cases are in cases.py.
//
// The code that includes this has included kernels/common/pack.cuh first.
#pragma once

#include <vector>

namespace nfc::bench {

constexpr int kTensors = 16;
constexpr int kExperts = 8;
constexpr int kWarmUps = 3;

// Values scattered over [0.25, 1.25): safe under a square root, and not all alike.
template <typename T>
__global__ void fill_values(T *values, int64_t count) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) {
    round_into(values[i], 0.25f + static_cast<uint32_t>(i) * 2654435761u * 0x1p-32f);
  }
}

// Device memory that lasts for one case. The first failure is kept in `status`.
struct Memory {
  cudaError_t status = cudaSuccess;
  std::vector<void *> held;

  ~Memory() {
    for (void *buffer : held) {
      cudaFree(buffer);
    }
  }

  bool note(cudaError_t outcome) {
    status = status == cudaSuccess ? outcome : status;
    return status == cudaSuccess;
  }

  template <typename T>
  T *zeros(int64_t count) {
    void *buffer = nullptr;
    if (note(cudaMalloc(&buffer, count * sizeof(T)))) {
      held.push_back(buffer);
      note(cudaMemset(buffer, 0, count * sizeof(T)));
    }
    return static_cast<T *>(buffer);
  }

  template <typename T>
  T *values(int64_t count) {
    T *buffer = zeros<T>(count);
    if (status == cudaSuccess) {
      fill_values<<<grid_size(ceil_div(count, kBlockSize)), kBlockSize>>>(buffer, count);
      note(cudaGetLastError());
    }
    return buffer;
  }

  // first, first + 1, ... repeating after `period` of them.
  int32_t *cycle(int64_t count, int64_t first, int64_t period) {
    std::vector<int32_t> numbers(count);
    for (int64_t i = 0; i < count; ++i) {
      numbers[i] = static_cast<int32_t>(first + i % period);
    }
    int32_t *buffer = zeros<int32_t>(count);
    note(cudaMemcpy(buffer, numbers.data(), count * sizeof(int32_t), cudaMemcpyHostToDevice));
    return buffer;
  }
};

// A buffer as a list of kTensors equal tensors.
template <typename Element, typename T>
std::vector<Element *> pieces(T *buffer, int64_t count) {
  std::vector<Element *> list;
  for (int tensor = 0; tensor < kTensors; ++tensor) {
    list.push_back(buffer + tensor * (count / kTensors));
  }
  return list;
}

// The mean time of `repeats` calls that are queued one after another.
template <typename Call>
cudaError_t measure(float *milliseconds, int repeats, Memory &memory, Call call) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  memory.note(cudaEventCreate(&start));
  memory.note(cudaEventCreate(&stop));
  for (int i = -smaller(kWarmUps, repeats - 1); i < repeats && memory.status == cudaSuccess; ++i) {
    if (i == 0) {
      memory.note(cudaEventRecord(start));
    }
    memory.note(call());
  }
  memory.note(cudaEventRecord(stop));
  memory.note(cudaEventSynchronize(stop));
  memory.note(cudaEventElapsedTime(milliseconds, start, stop));
  *milliseconds /= repeats;
  memory.note(cudaEventDestroy(start));
  memory.note(cudaEventDestroy(stop));
  return memory.status;
}

} // namespace nfc::bench
