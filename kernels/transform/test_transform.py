"""Add, concatenate, and the head transposes, against NumPy."""

import numpy as np
import pytest

from nfc_tools.testing import (
    CudaError,
    assert_close,
    bfloat16,
    load,
    misaligned,
    numeric_gradient,
    poisoned,
    random_normal,
)

kernels = load("transform.cu")

DTYPES = {np.float32: "NFC_FLOAT", np.float16: "NFC_HALF", bfloat16: "NFC_BFLOAT16"}
# (batch, tokens, parts, heads, head_size)
HEAD_SHAPES = [
    (0, 2, 3, 2, 4),
    (1, 1, 1, 1, 1),
    (2, 5, 3, 4, 7),
    (3, 7, 1, 2, 16),
    (4, 17, 3, 5, 24),
]


def setup_module():
    kernels.nfc_set_multiprocessors(1)  # Small inputs then go round every grid-stride loop.


def split_heads(merged, bias):
    return (np.float64(merged) + np.float64(bias)).transpose(2, 0, 3, 1, 4)


def run_split(merged, bias):
    split = poisoned(split_heads(merged, 0).shape, merged.dtype)
    kernels.nfc_split_heads(DTYPES[merged.dtype.type], split, merged, bias, *merged.shape, None)
    return split


def run_merge(split, shape):
    merged = poisoned(shape, split.dtype)
    kernels.nfc_merge_heads(DTYPES[split.dtype.type], merged, split, *shape, None)
    return merged


@pytest.mark.parametrize("count", [0, 1, 7, 64, 17_001])
@pytest.mark.parametrize("dtype", DTYPES)
def test_add(dtype, count):
    a, b = random_normal(count, dtype, seed=1), random_normal(count, dtype, seed=2)
    total, in_place = poisoned(count, dtype), misaligned(a)
    kernels.nfc_add(DTYPES[dtype], total, a, b, count, None)
    kernels.nfc_add(DTYPES[dtype], in_place, in_place, b, count, None)
    assert_close(total, np.float64(a) + np.float64(b))
    assert_close(in_place, total, tolerance=0)


@pytest.mark.parametrize(
    "shape",
    [(0, 2, 3, 4), (2, 0, 3, 4), (2, 3, 0, 4), (1, 1, 1, 1), (3, 2, 5, 7), (4, 3, 1, 16)],
    ids=str,
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_concatenate(dtype, shape):
    outer, a_middle, b_middle, inner = shape
    a = random_normal((outer, a_middle, inner), dtype, seed=3)
    b = random_normal((outer, b_middle, inner), dtype, seed=4)
    joined = poisoned((outer, a_middle + b_middle, inner), dtype)
    kernels.nfc_concatenate(DTYPES[dtype], joined, a, b, *shape, None)
    assert_close(joined, np.concatenate([a, b], axis=1), tolerance=0)


@pytest.mark.parametrize("shape", HEAD_SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_split_and_merge_heads(dtype, shape):
    merged, bias = random_normal(shape, dtype, seed=5), random_normal(shape[2:], dtype, seed=6)
    assert_close(run_split(merged, bias), split_heads(merged, bias), name="with bias")
    split = run_split(misaligned(merged), None)
    assert_close(split, split_heads(merged, 0), tolerance=0, name="split")
    assert_close(run_merge(split, shape), merged, tolerance=0, name="merged")


def test_merging_is_the_gradient_of_splitting():
    merged, dsplit = random_normal((2, 3, 3, 2, 2), seed=7), random_normal((3, 2, 2, 3, 2), seed=8)
    expected = numeric_gradient(lambda merged: split_heads(merged, 0), merged, dsplit)
    assert_close(run_merge(dsplit, merged.shape), expected)


def test_bad_arguments_are_refused():
    x, y = np.ones(4, np.float32), poisoned(8)
    for function, arguments in [
        (kernels.nfc_add, (3, y, x, x, 4)),
        (kernels.nfc_add, (0, y, x, None, 4)),
        (kernels.nfc_concatenate, (0, y, x, None, 1, 1, 1, 4)),
        (kernels.nfc_concatenate, (0, y, x, x, 1, 1, -1, 4)),
        (kernels.nfc_split_heads, (0, y, x, None, -1, -1, 1, 1, 4)),
        (kernels.nfc_merge_heads, (0, y, None, 1, 1, 1, 1, 4)),
    ]:
        with pytest.raises(CudaError, match="cudaErrorInvalidValue"):
            function(*arguments, None)
    assert np.isnan(y).all()
