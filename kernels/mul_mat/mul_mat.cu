#include "mul_mat.h"

#include "tiles.cuh"

namespace nfc {
namespace {

// All three are result[row, col] = the sum over k of left(row, k) * right(col, k):
//
//   product     result    left      right    k
//   kForward    C[p, m]   B[p, n]   A[m, n]  n
//   kGradientA  dA[m, n]  dC[p, m]  B[p, n]  p, and the batches that share the A
//   kGradientB  dB[p, n]  dC[p, m]  A[m, n]  m
//
// An operand whose first axis is k is staged as it lies, and transposed as it is read.
enum class Product { kForward, kGradientA, kGradientB };

struct Extents {
  int64_t batches;
  int64_t rows;
  int64_t cols;
  int64_t depth;
};

// Which batches of B share which batch of A. Batches are numbered across both axes.
struct Groups {
  int64_t a_inner;
  int64_t outer_repeats;
  int64_t inner_repeats;

  __device__ int64_t size() const { return outer_repeats * inner_repeats; }

  __device__ int64_t a_batch(int64_t b_batch) const {
    const int64_t b_inner = a_inner * inner_repeats;
    return b_batch / b_inner / outer_repeats * a_inner + b_batch % b_inner / inner_repeats;
  }

  __device__ int64_t b_batch(int64_t a_batch, int64_t member) const {
    const int64_t outer = a_batch / a_inner * outer_repeats + member / inner_repeats;
    return (outer * a_inner + a_batch % a_inner) * inner_repeats + member % inner_repeats;
  }
};

template <typename T, Product kProduct>
__global__ void __launch_bounds__(kBlockSize)
    mul_mat_kernel(T *result, const T *lefts, const T *rights, Extents extents, Groups groups) {
  constexpr bool kSumsGroup = kProduct == Product::kGradientA;
  // Two of each, so that the next tiles arrive while these are multiplied.
  __shared__ Tile<T, kProduct == Product::kGradientA> left_tiles[2];
  __shared__ Tile<T, kProduct != Product::kForward> right_tiles[2];

  const int64_t rows = extents.rows, cols = extents.cols, depth = extents.depth;
  const int64_t tiles_down = ceil_div(rows, kTileSize);
  const int64_t tiles_across = ceil_div(cols, kTileSize);
  for (int64_t tile = blockIdx.x; tile < extents.batches * tiles_down * tiles_across;
       tile += gridDim.x) {
    const int64_t batch = tile / tiles_across / tiles_down;
    const int64_t row = tile / tiles_across % tiles_down * kTileSize;
    const int64_t col = tile % tiles_across * kTileSize;
    WarpSums<T> sums{};
    const bool warp_inside = row + sums.warp_row() < rows && col + sums.warp_col() < cols;

    for (int64_t member = 0; member < (kSumsGroup ? groups.size() : 1); ++member) {
      const int64_t left_batch = kSumsGroup ? groups.b_batch(batch, member) : batch;
      const int64_t right_batch = kSumsGroup ? left_batch : groups.a_batch(batch);
      const T *left = lefts + left_batch * rows * depth;
      const T *right = rights + right_batch * cols * depth;

      // Each trip fetches the tiles at k and multiplies those that the trip before it fetched.
      int stage = 0;
      for (int64_t k = 0; k < depth + kTileDepth<T>; k += kTileDepth<T>, stage ^= 1) {
        if (k < depth) {
          left_tiles[stage].fetch(left, row, k, rows, depth);
          right_tiles[stage].fetch(right, col, k, cols, depth);
          __pipeline_commit();
        }
        if (k > 0 && warp_inside) {
          sums.add_product(left_tiles[stage ^ 1], right_tiles[stage ^ 1]);
        }
        __pipeline_wait_prior(0);
        __syncthreads(); // The new tiles are whole, and the old ones are free.
      }
    }
    sums.write(result + batch * rows * cols, row, col, rows, cols);
  }
}

bool divides(int64_t a, int64_t b) { return a > 0 ? b % a == 0 : b == 0; }

bool valid(const NfcMulMatShape &shape) {
  return valid_shape({shape.a_outer, shape.a_inner, shape.m, shape.n}) &&
         valid_shape({shape.b_outer, shape.b_inner, shape.p, shape.n}) &&
         valid_shape({shape.b_outer, shape.b_inner, shape.p, shape.m}) &&
         divides(shape.a_outer, shape.b_outer) && divides(shape.a_inner, shape.b_inner);
}

// `a`, `b` and `c` are the three matrices or their gradients.
bool valid(const NfcMulMatShape &shape, const void *a, const void *b, const void *c) {
  return valid(shape) && present(shape.a_outer * shape.a_inner * shape.m * shape.n, {a}) &&
         present(shape.b_outer * shape.b_inner * shape.p * shape.n, {b}) &&
         present(shape.b_outer * shape.b_inner * shape.p * shape.m, {c});
}

template <Product kProduct>
cudaError_t multiply(NfcDtype dtype, void *result, const void *left, const void *right,
                     Extents extents, const NfcMulMatShape &shape, cudaStream_t stream) {
  const Groups groups{shape.a_inner, shape.a_outer > 0 ? shape.b_outer / shape.a_outer : 0,
                      shape.a_inner > 0 ? shape.b_inner / shape.a_inner : 0};
  const int64_t tiles = ceil_div(extents.rows, kTileSize) * ceil_div(extents.cols, kTileSize);
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    mul_mat_kernel<T, kProduct><<<grid_size(extents.batches * tiles), kBlockSize, 0, stream>>>(
        static_cast<T *>(result), static_cast<const T *>(left), static_cast<const T *>(right),
        extents, groups);
    return cudaGetLastError();
  });
}

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_mul_mat_forward(NfcDtype dtype, void *c, const void *a, const void *b,
                                NfcMulMatShape shape, cudaStream_t stream) {
  NFC_REQUIRE(valid(shape, a, b, c));
  const Extents extents{shape.b_outer * shape.b_inner, shape.p, shape.m, shape.n};
  return multiply<Product::kForward>(dtype, c, b, a, extents, shape, stream);
}

cudaError_t nfc_mul_mat_backward_a(NfcDtype dtype, void *da, const void *dc, const void *b,
                                   NfcMulMatShape shape, cudaStream_t stream) {
  NFC_REQUIRE(valid(shape, da, b, dc));
  const Extents extents{shape.a_outer * shape.a_inner, shape.m, shape.n, shape.p};
  return multiply<Product::kGradientA>(dtype, da, dc, b, extents, shape, stream);
}

cudaError_t nfc_mul_mat_backward_b(NfcDtype dtype, void *db, const void *dc, const void *a,
                                   NfcMulMatShape shape, cudaStream_t stream) {
  NFC_REQUIRE(valid(shape, a, db, dc));
  const Extents extents{shape.b_outer * shape.b_inner, shape.p, shape.n, shape.m};
  return multiply<Product::kGradientB>(dtype, db, dc, a, extents, shape, stream);
}
