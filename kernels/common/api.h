// What every launcher has in common. Each family's header is plain C.
//
// Unless its own comment says otherwise, a launcher:
// - takes device pointers to dense row-major arrays, aligned to their element and no further;
// - reads `void*` arrays as `dtype`, computes in float, and rounds once when it stores;
// - queues its work on `stream`, and neither waits nor allocates;
// - returns cudaErrorInvalidValue, with nothing queued, for a negative size, a missing array or an
//   option out of range, and otherwise the status of its launches;
// - accepts sizes of 0, and null for an array that has no elements;
// - needs outputs that overlap no input;
// - gives the same bits on every run.
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
#define NFC_API extern "C"
#else
#define NFC_API
#endif

typedef enum { NFC_FLOAT = 0, NFC_HALF = 1, NFC_BFLOAT16 = 2 } NfcDtype;

// A sum down the columns of a matrix needs a workspace of this many floats for each column.
#define NFC_COLUMN_SUM_SLABS 128
