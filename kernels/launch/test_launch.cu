// What test_launch.py needs: a view of the grid sizes, and a kernel whose grid follows the cap.
#include "../common/elementwise.cuh"

struct CountVisits {
  int32_t *visits;

  __device__ void operator()(int64_t, int64_t col) const {
    atomicAdd(visits + col / nfc::kWidth<float>, 1);
  }
};

cudaError_t visit_packs(int32_t *visits, int64_t packs, cudaStream_t stream) {
  return nfc::for_each_pack<float>(CountVisits{visits}, 1, packs * nfc::kWidth<float>, stream);
}

unsigned blocks_for(int64_t wanted, int threads) { return nfc::grid_size(wanted, threads); }

int device_multiprocessors() {
  int device = 0;
  int count = 0;
  const bool found =
      cudaGetDevice(&device) == cudaSuccess &&
      cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device) == cudaSuccess;
  return found ? count : -1;
}
