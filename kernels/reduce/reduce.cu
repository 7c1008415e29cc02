#include "reduce.h"

#include "columns.cuh"
#include "rows.cuh"

namespace nfc {
namespace {

template <typename T, typename Op>
__global__ void __launch_bounds__(kLargestTeam)
    row_reduce_kernel(float *results, const T *x, int64_t rows, int64_t cols, float identity) {
  for_each_row(rows, [&](int64_t row) {
    const auto packs =
        hold_row<T>(cols, [&](int64_t col) { return load(x + row * cols, col, cols); });
    float result = identity;
    packs.for_each([&](int64_t col, const Pack<T> &pack) {
      const int count = count_before<T>(col, cols);
#pragma unroll
      for (int i = 0; i < kWidth<T>; ++i) {
        result = Op{}(result, i < count ? to_float(pack.at[i]) : identity);
      }
    });
    result = team_reduce(result, Op{});
    if (threadIdx.x == 0) {
      results[row] = result;
    }
  });
}

template <typename Op>
cudaError_t reduce_rows(NfcDtype dtype, float *results, const void *x, int64_t rows, int64_t cols,
                        float identity, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}));
  NFC_REQUIRE(present(rows, {results}) && present(rows * cols, {x}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const RowLaunch launch = row_launch<T>(rows, cols);
    row_reduce_kernel<T, Op><<<launch.grid, launch.block, 0, stream>>>(
        results, static_cast<const T *>(x), rows, cols, identity);
    return cudaGetLastError();
  });
}

} // namespace
} // namespace nfc

using namespace nfc;

cudaError_t nfc_row_sum(NfcDtype dtype, float *sums, const void *x, int64_t rows, int64_t cols,
                        cudaStream_t stream) {
  return reduce_rows<Sum>(dtype, sums, x, rows, cols, 0.0f, stream);
}

cudaError_t nfc_row_max(NfcDtype dtype, float *maxima, const void *x, int64_t rows, int64_t cols,
                        cudaStream_t stream) {
  return reduce_rows<Max>(dtype, maxima, x, rows, cols, -INFINITY, stream);
}

cudaError_t nfc_column_sum(NfcDtype dtype, float *sums, const void *x, float *workspace,
                           int64_t rows, int64_t cols, cudaStream_t stream) {
  NFC_REQUIRE(valid_shape({rows, cols}));
  NFC_REQUIRE(present(cols, {sums, workspace}) && present(rows * cols, {x}));
  return dispatch(dtype, [&](auto element) {
    using T = decltype(element);
    const MatrixTerm<T> term{static_cast<const T *>(x), cols};
    return sum_columns<T>(term, {sums}, workspace, rows, cols, stream);
  });
}
