"""Row and column reductions, and the warp and block collectives, against NumPy."""

import numpy as np
import pytest

from nfc_tools.testing import (
    CudaError,
    assert_close,
    bfloat16,
    load,
    misaligned,
    poisoned,
    random_normal,
)

kernels = load("reduce.cu")

collectives = load("test_collectives.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
BLOCKS = [(1,), (7,), (32,), (65,), (128,), (1024,), (5, 3, 7)]
COLUMN_SUM_SLABS = 128


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_warp_and_block_reductions(block):
    threads = int(np.prod(block))
    values = random_normal(threads, seed=1, mean=-9)
    results = poisoned((threads, 4))
    collectives.reduce_twice.launch(grid=1, block=block)(results, values)
    warps = [np.float64(values[thread // 32 * 32 :][:32]) for thread in range(threads)]
    total = np.float64(values).sum()
    assert_close(results, [[warp.sum(), warp.max(), total, -total] for warp in warps])


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_block_max_and_scan(block):
    threads = int(np.prod(block))
    values = np.random.default_rng(2).integers(-50, 100, threads, np.int32)
    maxima, scans = poisoned(threads, np.int64), poisoned((threads, 3), np.int32)
    collectives.max_of_block.launch(grid=1, block=block)(maxima, np.int64(values) << 32)
    collectives.scan_twice.launch(grid=1, block=block)(scans, values)
    assert_close(maxima, np.full(threads, int(values.max()) << 32))
    before = values.cumsum() - values
    assert_close(scans.T, [before, np.full(threads, values.sum()), before.cumsum() - before])


@pytest.mark.parametrize(
    "shape", [(0, 5), (3, 0), (1, 1), (530, 7), (9, 100), (3, 700), (5, 9001)], ids=str
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_row_sum_and_max(dtype, shape):
    x = random_normal(shape, dtype, seed=3, mean=-9)
    sums, maxima = poisoned(len(x)), poisoned(len(x))
    kernels.nfc_row_sum(DTYPES[dtype], sums, x, *shape, None)
    kernels.nfc_row_max(DTYPES[dtype], maxima, misaligned(x), *shape, None)
    assert_close(sums, np.float64(x).sum(1), name="sums")
    assert_close(maxima, np.float64(x).max(1, initial=-np.inf), name="maxima")


# No rows, one slab, two slabs, more tiles than one grid, and more rows than the slabs share evenly.
@pytest.mark.parametrize(
    "shape", [(0, 5), (3, 0), (1, 1), (64, 16), (65, 7), (200, 301), (8300, 3)], ids=str
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_column_sum(dtype, shape):
    x = random_normal(shape, dtype, seed=4, mean=1)
    sums, workspace = poisoned(shape[1]), poisoned(COLUMN_SUM_SLABS * shape[1])
    kernels.nfc_column_sum(DTYPES[dtype], sums, x, workspace, *shape, None)
    assert_close(sums, np.float64(x).sum(0))


def test_the_multiprocessor_cap_changes_no_bit():
    x, workspace = random_normal((300, 301), seed=5), poisoned(COLUMN_SUM_SLABS * 301)
    results = poisoned((4, 601))
    for count, sums in zip([0, 3, 2, 1], results, strict=True):
        kernels.nfc_set_multiprocessors(count)
        kernels.nfc_row_sum("NFC_FLOAT", sums[:300], x, *x.shape, None)
        kernels.nfc_column_sum("NFC_FLOAT", sums[300:], x, workspace, *x.shape, None)
        assert_close(sums, results[0], tolerance=0)


def test_bad_arguments_are_refused():
    x, sums = np.ones(4, np.float32), poisoned(2)
    for arguments in [(3, sums, x, 2, 2), (0, None, x, 2, 2), (0, sums, x, 2, -2)]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            kernels.nfc_row_sum(*arguments, None)
    with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
        kernels.nfc_column_sum(0, sums, x, None, 2, 2, None)
