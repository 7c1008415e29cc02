// Sums and maxima of rows, column sums, and the warp and block reductions behind them.
//
// x is [rows, cols], of `dtype`. Results are float. For use inside your own kernels, see
// collectives.cuh (warp_reduce, block_reduce, block_scan), rows.cuh and columns.cuh.
#pragma once

#include "../common/api.h"

// sums[row] = the sum of x[row, :], which is 0 if cols is 0.
NFC_API cudaError_t nfc_row_sum(NfcDtype dtype, float *sums, const void *x, int64_t rows,
                                int64_t cols, cudaStream_t stream);

// maxima[row] = the largest of x[row, :], passing over NaN. It is -infinity if there is none.
NFC_API cudaError_t nfc_row_max(NfcDtype dtype, float *maxima, const void *x, int64_t rows,
                                int64_t cols, cudaStream_t stream);

// sums[col] = the sum of x[:, col]: the gradient of a bias that was added to every row.
// `workspace` holds NFC_COLUMN_SUM_SLABS * cols floats.
NFC_API cudaError_t nfc_column_sum(NfcDtype dtype, float *sums, const void *x, float *workspace,
                                   int64_t rows, int64_t cols, cudaStream_t stream);
